# shellcheck shell=bash
# A throwaway server whose distbucket is built under AddressSanitizer and UBSan, with assertions and
# with the fuzzer of test/fuzz. PostgreSQL itself is as it came.

# shellcheck source=suites.sh
. "$(dirname "${BASH_SOURCE[0]}")/suites.sh"

# start_sanitized_server KIND_OF_RESULTS [SETTING...]
start_sanitized_server() {
	find_postgres
	export CC=gcc EXTRA_SOURCES='test/fuzz/*.c'
	# PostgreSQL's -fwrapv would turn off the check for signed overflow.
	export COPT="-O0 -g1 -DUSE_ASSERT_CHECKING -fno-wrapv -fsanitize=address,undefined"
	COPT+=" -fno-sanitize-recover=all -fsanitize-coverage=trace-pc"
	begin_private_run
	keep_results "$1"

	# The sanitizer's runtime must be the first library in the server, and the first to start: if it
	# starts within another library's call of newlocale, the server hangs in setlocale.
	gcc -shared -fPIC -fsanitize=address -Wl,-z,initfirst -o "$run/first.so" -x c - <<<'int first;'

	# It would only slow initdb, so it comes in with a restart.
	start_server "shared_preload_libraries = ''" "fsync = off" "jit = off" \
		"client_min_messages = error" "${@:2}"
	"${as_server[@]}" env LD_PRELOAD="$(gcc -print-file-name=libasan.so) $run/first.so" \
		ASAN_OPTIONS=detect_leaks=0:abort_on_error=1:handle_abort=1:quarantine_size_mb=64:malloc_context_size=8 \
		UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1 \
		pg_ctl -s -D data -l out/server.log -o "-c shared_preload_libraries=distbucket" restart
}

# Filters a server's log for the gist of each crash.
show_crashes() {
	grep -E 'ERROR: Address|TRAP:|runtime error:|^ +#[0-9] |Failed process' | head -n 40 || true
}
