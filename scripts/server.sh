# shellcheck shell=bash
# Throwaway servers. Each run has a temporary directory, $run, that is removed on exit:
#   $run/install   a private copy of the installation, with the extension
#   $run/work      a copy of the checkout and the data directories, for the server's user only
# So runs share nothing but compiled objects, and the server's user never reads the checkout.

# shellcheck source=toolchain.sh
. "$(dirname "${BASH_SOURCE[0]}")/toolchain.sh"

checkout=$PWD

# The prefix of any command that must not run as root.
as_server=()
((EUID != 0)) || as_server=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)

# Puts $run in memory, if TMPDIR is not set and there is room for a whole test run.
prefer_tmpfs() {
	[[ -z ${TMPDIR:-} && -w /dev/shm ]] || return 0
	[[ $(findmnt -no OPTIONS /dev/shm 2>/dev/null || echo noexec) != *noexec* ]] || return 0
	(($(df -k --output=avail /dev/shm | tail -n 1) > 6 * 1024 * 1024)) || return 0
	export TMPDIR=/dev/shm
}

# Makes $run, and puts the installation's programs on PATH.
begin_run() {
	"${as_server[@]}" test -w "${TMPDIR:-/tmp}" || TMPDIR=/tmp
	run=$(mktemp -d "${TMPDIR:-/tmp}/distbucket.XXXXXX")
	trap end_run EXIT
	trap 'exit 130' INT
	chmod 755 "$run"
	work=$run/work
	mkdir -m 700 "$work"
	local entry
	for entry in CHANGELOG.md README.md bench dbt docs examples expected sql src test; do
		[[ ! -e $entry ]] || cp -RL "$entry" "$work"
	done
	mkdir "$work/out"
	((EUID != 0)) || chown -R nobody: "$work"
	export PATH=$bindir:$PATH
}

# Stops whatever the run started, and copies $work/out to $results if that is set.
end_run() {
	local job pidfile
	set +e
	trap '' INT TERM HUP PIPE
	for job in $(jobs -p); do
		kill "$job" 2>/dev/null
	done
	wait
	cd "$run" || return
	while read -r pidfile; do
		"${as_server[@]}" pg_ctl -s -D "${pidfile%/*}" -m immediate stop 2>/dev/null
	done < <(find "$run/work" -name postmaster.pid)
	if [[ -n ${results:-} ]]; then
		rm -rf "${checkout:?}/$results"
		mkdir -p "$checkout/$results"
		cp -R "$work/out/." "$checkout/$results"
	fi
	rm -rf "$run"
}

# relocate DIRECTORY...
# conda-forge's server does not find its files relative to itself. It holds their paths with
# padding, for conda to rewrite when it installs, so rewrite them the same way in our copy.
relocate() {
	local dir
	for dir; do
		PREFIX=$run/install DIR=$dir perl -0777 -pi -e '
			my $padding = "\0" x length $ENV{PREFIX};
			s/\Q$ENV{DIR}\E\0$padding/$ENV{PREFIX}$ENV{DIR}\0/g' \
			"$run/install$bindir"/{postgres,pg_config}
	done
}

# Copies the installation of PG_CONFIG, less any distbucket that it has, into $run/install.
copy_installation() {
	local dirs dir
	mapfile -t dirs < <("$PG_CONFIG" --bindir --sharedir --pkglibdir)
	for dir in "${dirs[@]}"; do
		mkdir -p "$run/install$dir"
		tar -C "$dir" -c --exclude={bitcode,gcc,man,doc,terminfo,'*-conda-*','*.a','distbucket*'} . |
			tar -C "$run/install$dir" -x --no-same-owner
	done
	[[ $("$run/install$bindir/pg_config" --sharedir) != "${dirs[1]}" ]] || relocate "${dirs[@]:1}"
	chmod -R a+rX "$run/install"
	pgxs=$run/install$pgxs
	export PATH=$run/install$bindir:$PATH
}

# Like begin_run, with the extension built and installed in a private copy of the installation.
begin_private_run() {
	begin_run
	copy_installation
	compile server install DESTDIR="$run/install"
}

# start_server [SETTING...]
# Starts a server that only this run can reach, points libpq at it, and moves to $work.
start_server() {
	cd "$work" || exit
	unset "${!LC_@}" LANGUAGE PGHOSTADDR PGSERVICE PGOPTIONS PGDATA PGCLUSTER PGCLIENTENCODING
	export PGHOST=$work PGPORT=5432 PGUSER=postgres PGDATABASE=postgres LANG=C.UTF-8
	as_server+=(env HOME="$work" TMPDIR="$work")
	"${as_server[@]}" initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$work'" \
		"shared_preload_libraries = 'distbucket'" "$@" >>data/postgresql.conf
	if ! "${as_server[@]}" pg_ctl -s -D data -l out/server.log start; then
		tail -n 20 out/server.log >&2
		die "the server did not start"
	fi
}

# supervise SECONDS COMMAND...
# Runs the command in a process group of its own, so that end_run can stop all of it at once.
supervise() {
	timeout --verbose --kill-after=10 "$@" </dev/null &
	wait $!
}

# Prints those of its arguments whose base name is in TESTS, or all of them when TESTS is empty.
chosen_tests() {
	local file name
	for file; do
		name=${file##*/}
		[[ -n ${TESTS:-} && " $TESTS " != *" ${name%.*} "* ]] || echo "$file"
	done
}

# Fails if a name in TESTS belongs to none of the given files.
check_test_names() {
	local name
	for name in ${TESTS:-}; do
		[[ -n $(TESTS=$name chosen_tests "$@") ]] || die "there is no test named $name"
	done
}

# Sets results to build/KIND/pgNN/SELECTION.
keep_results() {
	local names selection
	read -ra names <<<"${TESTS:-all}"
	selection=$(IFS=+ && echo "${names[*]}")
	results=build/$1/pg$major/${selection:0:200}
}
