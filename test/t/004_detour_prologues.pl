# A detour moves the x86-64 instructions that compilers begin a function with, and refuses others.
use strict;
use warnings;

use POSIX qw(uname);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the prologues are those of x86-64' if (uname())[4] ne 'x86_64';

my $directory = PostgreSQL::Test::Utils::tempdir();

# The name, what the function returns, and its instructions.
my @movable = (
	[ 'mov $imm32, %eax', 0x12345678, 'mov $0x12345678, %eax' ],
	[ 'mov $imm32, %r8d', 0x12345678, 'mov $0x12345678, %r8d; mov %r8, %rax' ],
	[ 'mov $imm32, %rax', -2, 'mov $-2, %rax' ],
	[ 'movabs $imm64, %rax', 0x1234 << 40, 'movabs $0x1234 << 40, %rax' ],
	[ 'a mov that the branch ends in', 7, 'endbr64; push %rbx; mov $7, %ecx; mov %rcx, %rax; pop %rbx' ],
	[ 'a load relative to %rip', 9, 'mov nine(%rip), %rax' ]);
my @refused = (
	[ 'a store of an immediate', 3, 'movq $3, -8(%rsp); mov -8(%rsp), %rax' ],
	[ 'a relative jump', 4, 'jmp 1f; nop; nop; nop; 1: mov $4, %eax' ]);

# Stands in for the server's header, of which detour.c needs only these.
append_to_file("$directory/postgres.h", <<~'C');
	#include <stdbool.h>
	#include <stdint.h>
	#include <string.h>
	typedef uint8_t uint8;
	typedef int32_t int32;
	typedef int64_t int64;
	#define PG_INT32_MIN INT32_MIN
	#define PG_INT32_MAX INT32_MAX
	#define TYPEALIGN_DOWN(size, address) ((uintptr_t) (address) / (size) * (size))
	C

# Prints what a function returns with a detour that adds 1, and then with the detour removed.
append_to_file("$directory/main.c", <<~'C');
	#include <stdio.h>
	#include <stdlib.h>
	#include "postgres.h"
	#include "syntax/detour.h"
	typedef long (*Function)(void);
	extern Function functions[];
	long nine = 9;
	static Detour detour;
	static long add_one(void) { return ((Function) detour.original)() + 1; }
	int main(int count, char **arguments)
	{
		Function function = functions[atoi(arguments[1])];
		const char *failure = detour_install(&detour, function, add_one);

		if (failure != NULL)
			printf("%s", failure);
		else
			printf("%ld", function());
		if (failure == NULL && !detour_remove(&detour))
			return 1;
		printf(", %ld", function());
		return 0;
	}
	C

my @cases = (@movable, @refused);
append_to_file("$directory/functions.s", ".text\nf$_: $cases[$_][2]; ret\n") for keys @cases;
append_to_file(
	"$directory/functions.s", join "\n",
	'.data', '.globl functions', 'functions:',
	(map { ".quad f$_" } keys @cases),
	qq{.section .note.GNU-stack,""\n});

for my $flags ([ '-fPIE', '-pie' ], [ '-fno-PIE', '-no-pie' ])
{
	system_or_bail('cc', @$flags, "-I$directory", '-Isrc', '-o', "$directory/detour",
		"$directory/main.c", "$directory/functions.s", 'src/syntax/detour.c');
	for my $i (keys @cases)
	{
		my ($name, $result) = @{ $cases[$i] };
		my ($output) = run_command([ "$directory/detour", $i ]);

		if ($i < @movable)
		{
			is($output, ($result + 1) . ", $result", "$flags->[1]: $name is moved");
		}
		else
		{
			like($output, qr/not known to be movable, $result$/, "$flags->[1]: $name is refused");
		}
	}
}

done_testing();
