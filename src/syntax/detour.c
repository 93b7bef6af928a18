/*
 * detour.c
 *	  Redirect the entry of a function, in this process's memory only.
 *
 * One page is mapped within branch reach of the target, and holds:
 *
 *	  gate:		jump to the replacement, however far away that is
 *	  original:	the target's first instructions, then a jump to the rest of it
 *
 * The target's first instructions are then overwritten with a branch to the
 * gate. A landing instruction for indirect branches stays in place, and the
 * page gets its own.
 *
 * Only instructions on an allow-list are moved. The overwrite comes last, so
 * a refusal at any step leaves the process as it was. The process must have
 * one thread, as PostgreSQL's do. This file knows nothing of SQL.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "syntax/detour.h"

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

#define GATE_SIZE 32

/* Both kinds of processor can branch at least this far. */
#define BRANCH_REACH ((uintptr_t) 120 << 20)
#define SEARCH_STEP ((uintptr_t) 1 << 20)

static uint8 *
emit(uint8 *code, const void *bytes, size_t length)
{
	memcpy(code, bytes, length);
	return code + length;
}

#if defined(__x86_64__)

#define BRANCH_SIZE 5

static const uint8 landing[] = {0xf3, 0x0f, 0x1e, 0xfa}; /* endbr64 */

static bool
doubles_as_landing(const uint8 *code)
{
	return false;
}

static uint8 *
emit_branch(uint8 *code, const uint8 *destination)
{
	int32 distance = (int32) ((intptr_t) destination - (intptr_t) (code + BRANCH_SIZE));

	*code = 0xe9; /* jmp rel32 */
	return emit(code + 1, &distance, sizeof(distance));
}

static void
emit_far_jump(uint8 *code, void *destination)
{
	static const uint8 jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp *0(%rip) */

	emit(emit(code, jump, sizeof(jump)), &destination, sizeof(destination));
}

/* Copies one instruction and returns its length, or 0 if it is not on the list. */
static int
relocate(const uint8 *from, uint8 *to)
{
	int rex = (from[0] & 0xf0) == 0x40 ? 1 : 0;
	bool wide = rex == 1 && (from[0] & 0x08) != 0; /* REX.W */
	uint8 opcode = from[rex];
	uint8 modrm = from[rex + 1];
	bool rip_relative = false;
	int length;

	if ((opcode & 0xf8) == 0x50) /* push reg */
		length = rex + 1;
	else if ((opcode == 0x89 || opcode == 0x8b) && (modrm & 0xc0) == 0xc0) /* mov reg, reg */
		length = rex + 2;
	else if ((opcode & 0xf8) == 0xb8) /* mov $imm32, reg, or movabs $imm64, reg */
		length = rex + 1 + (wide ? 8 : 4);
	else if (opcode == 0x83 && modrm == 0xec) /* sub $imm8, %rsp */
		length = rex + 3;
	else if ((opcode == 0x81 && modrm == 0xec) ||		 /* sub $imm32, %rsp */
			 (opcode == 0xc7 && (modrm & 0xf8) == 0xc0)) /* mov $imm32, reg, sign-extended */
		length = rex + 6;
	else if ((opcode == 0x8d || opcode == 0x8b) && (modrm & 0xc7) == 0x05) /* lea or mov x(%rip) */
	{
		length = rex + 6;
		rip_relative = true;
	}
	else
		return 0;

	memcpy(to, from, length);
	if (rip_relative)
	{
		int32 displacement;
		int64 moved;

		memcpy(&displacement, from + rex + 2, sizeof(displacement));
		moved = displacement + ((intptr_t) from - (intptr_t) to);
		if (moved < PG_INT32_MIN || moved > PG_INT32_MAX)
			return 0;
		displacement = (int32) moved;
		memcpy(to + rex + 2, &displacement, sizeof(displacement));
	}
	return length;
}

#else /* __aarch64__ */

#define BRANCH_SIZE 4

static const uint8 landing[] = {0x5f, 0x24, 0x03, 0xd5}; /* bti c */

/*
 * Is the instruction paciasp? That signs the return address, so it must move
 * out of the replacement's way. But it is a landing instruction too, so one
 * must take its place.
 */
static bool
doubles_as_landing(const uint8 *code)
{
	static const uint32 paciasp = 0xd503233f;

	return memcmp(code, &paciasp, sizeof(paciasp)) == 0;
}

static uint8 *
emit_branch(uint8 *code, const uint8 *destination)
{
	uint32 words = (uint32) (((intptr_t) destination - (intptr_t) code) / 4);
	uint32 branch = 0x14000000 | (words & 0x03ffffff); /* b */

	return emit(code, &branch, sizeof(branch));
}

static void
emit_far_jump(uint8 *code, void *destination)
{
	static const uint32 jump[] = {0x58000050, 0xd61f0200}; /* ldr x16, .+8; br x16 */

	emit(emit(code, jump, sizeof(jump)), &destination, sizeof(destination));
}

/* Copies one instruction and returns its length, or 0 if it is not on the list. */
static int
relocate(const uint8 *from, uint8 *to)
{
	uint32 instruction;

	memcpy(&instruction, from, sizeof(instruction));
	if ((instruction & 0xff8003ff) != 0xd10003ff && /* sub sp, sp, #n */
		(instruction & 0xffc003e0) != 0xa98003e0 && /* stp xa, xb, [sp, #-n]! */
		!doubles_as_landing(from))
		return 0;
	memcpy(to, from, sizeof(instruction));
	return sizeof(instruction);
}

#endif

/*
 * Maps a page within branch reach of the target, or returns NULL. An address is
 * only a hint to mmap, which never replaces a mapping for one.
 */
static uint8 *
map_page_near(const uint8 *target, size_t page_size)
{
	uintptr_t base = TYPEALIGN_DOWN(page_size, target);

	for (uintptr_t distance = SEARCH_STEP; distance < BRANCH_REACH; distance += SEARCH_STEP)
	{
		/* Below the program if possible: its heap grows upwards. */
		uintptr_t hint = base > BRANCH_REACH ? base - distance : base + BRANCH_REACH - distance;
		void *page = mmap((void *) hint, page_size, PROT_READ | PROT_WRITE,
						  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (page == MAP_FAILED)
			return NULL;
		if ((uintptr_t) page == hint)
			return page;
		munmap(page, page_size);
	}
	return NULL;
}

/*
 * Sets the protection of the pages that hold the site. Callers ask for write
 * and execute permission together: code that shares the page keeps running, and
 * a refusal changes nothing.
 */
static bool
protect_site(const Detour *detour, int protection)
{
	uintptr_t start = TYPEALIGN_DOWN(sysconf(_SC_PAGESIZE), detour->site);

	return mprotect((void *) start, (uintptr_t) detour->site + detour->size - start, protection) ==
		   0;
}

/* Makes the overwritten site visible to the processor, and read-only again. */
static void
seal_site(const Detour *detour)
{
	__builtin___clear_cache((char *) detour->site, (char *) detour->site + detour->size);
	(void) protect_site(detour, PROT_READ | PROT_EXEC);
}

/* Writes the gate and the moved instructions. Returns NULL, or the reason for failure. */
static const char *
fill_page(Detour *detour, void *replacement, size_t page_size)
{
	uint8 *code = detour->page + GATE_SIZE;
	int moved = 0;

	emit_far_jump(detour->page, replacement);

	detour->original = code;
	code = emit(code, landing, sizeof(landing));
	while (moved < detour->size)
	{
		int length = relocate(detour->site + moved, code + moved);

		if (length == 0)
			return "the function begins with an instruction that is not known to be movable";
		moved += length;
	}
	code = emit_branch(code + moved, detour->site + moved);

	__builtin___clear_cache((char *) detour->page, (char *) code);
	if (mprotect(detour->page, page_size, PROT_READ | PROT_EXEC) != 0)
		return "the system does not allow new executable memory";
	return NULL;
}

/* Redirects calls of the target to the replacement. Returns NULL, or the reason for failure. */
const char *
detour_install(Detour *detour, void *target, void *replacement)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	const char *failure;

	detour->site = target;
	if (memcmp(detour->site, landing, sizeof(landing)) == 0)
		detour->site += sizeof(landing);
	detour->size = BRANCH_SIZE + (doubles_as_landing(detour->site) ? (int) sizeof(landing) : 0);

	detour->page = map_page_near(detour->site, page_size);
	if (detour->page == NULL)
		return "no free page is within reach of the function";

	failure = fill_page(detour, replacement, page_size);
	if (failure == NULL && !protect_site(detour, PROT_READ | PROT_WRITE | PROT_EXEC))
		failure = "the system does not allow code to be modified";
	if (failure != NULL)
	{
		munmap(detour->page, page_size);
		return failure;
	}

	memcpy(detour->saved, detour->site, detour->size);
	emit_branch(emit(detour->site, landing, detour->size - BRANCH_SIZE), detour->page);
	seal_site(detour);
	return NULL;
}

/* Restores the target. Returns false if the system refuses, and then the detour goes on working. */
bool
detour_remove(Detour *detour)
{
	if (!protect_site(detour, PROT_READ | PROT_WRITE | PROT_EXEC))
		return false;
	memcpy(detour->site, detour->saved, detour->size);
	seal_site(detour);
	munmap(detour->page, sysconf(_SC_PAGESIZE));
	return true;
}

#else

const char *
detour_install(Detour *detour, void *target, void *replacement)
{
	return "only Linux on x86-64 and arm64 is supported";
}

bool
detour_remove(Detour *detour)
{
	return true;
}

#endif
