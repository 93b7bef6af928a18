# shellcheck shell=bash
# Finds or installs PostgreSQL and the other tools, and compiles the extension.
# Sourcing this file moves to the top of the checkout.

set -euo pipefail
shopt -s nullglob
umask 022
unset MAKEFLAGS MAKELEVEL CDPATH
cd "$(dirname "${BASH_SOURCE[0]}")/.."

die() {
	echo "error: $*" >&2
	exit 1
}

have() {
	command -v "$1" >/dev/null
}

extension_version() {
	sed -n "s/^default_version = '\(.*\)'/\1/p" distbucket.control
}

mkdir -p build 2>/dev/null || true
[[ -w build ]] || die "cannot write to $PWD/build"

# Packages are unpacked here for a user who cannot install them.
unpacked=$PWD/build/packages/root
apt_options=(-qq -o DPkg::Lock::Timeout=300)
as_root=()
apt_mode=

use_unpacked_packages() {
	[[ -d $unpacked ]] || return 0
	local lib
	lib=$unpacked/usr/lib/$(uname -m)-linux-gnu
	export PATH=$PATH:$unpacked/usr/bin
	export LD_LIBRARY_PATH=$lib:${lib/\/usr\/lib\//\/lib\/}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	export CPATH=$unpacked/usr/include${CPATH:+:$CPATH}
	for lib in "$unpacked/usr/share/perl5" "$lib"/perl5/*; do
		export PERL5LIB=$lib${PERL5LIB:+:$PERL5LIB}
	done
}
use_unpacked_packages

# Decides between installing and unpacking, and fetches the package lists, once.
prepare_apt() {
	[[ -z $apt_mode ]] || return 0
	have apt-get || die "missing, and there is no apt-get to install it: $*"
	if ((EUID == 0)); then
		apt_mode=install
	elif have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; then
		apt_mode=install
		as_root=(sudo)
	else
		apt_mode=unpack
		mkdir -p build/packages/{lists,archives}/partial
		apt_options+=(-o Debug::NoLocking=1 -o "Dir::Cache=$PWD/build/packages"
			-o "Dir::State::Lists=$PWD/build/packages/lists")
	fi
	flock build "${as_root[@]}" apt-get "${apt_options[@]}" update ||
		echo "warning: some package lists could not be updated" >&2
}

apt_offers() {
	apt-cache "${apt_options[@]}" show "$1" 2>/dev/null | grep '^Version:' >/dev/null
}

install_packages() {
	prepare_apt "$@"
	local get=(apt-get "${apt_options[@]}" -y --no-install-recommends install "$@") deb
	if [[ $apt_mode == install ]]; then
		echo "Installing $*"
		# Without this setting, Debian's server package creates a cluster and starts it.
		# shellcheck disable=SC2016
		flock build "${as_root[@]}" sh -ec '
			conf=/etc/postgresql-common/createcluster.d/distbucket.conf
			trap "rm -f $conf" EXIT
			trap "exit 1" HUP INT TERM
			mkdir -p "${conf%/*}"
			echo "create_main_cluster = false" >$conf
			DEBIAN_FRONTEND=noninteractive "$@" >/dev/null' sh "${get[@]}" ||
			die "could not install $*"
	else
		[[ $1 != gcc ]] || die "there is no C compiler; ask an administrator to install $*"
		echo "Unpacking $* into build/packages, as there is no sudo to install with"
		flock build "${get[@]}" --download-only || die "could not download $*"
		for deb in build/packages/archives/*.deb; do
			[[ -e $deb.unpacked ]] || flock build dpkg -x "$deb" "$unpacked"
			touch "$deb.unpacked"
		done
		use_unpacked_packages
	fi
}

# need COMMAND PACKAGE...
need() {
	have "$1" || install_packages "${@:2}"
}

# Prints the pg_config of a complete Debian installation of the given major version.
debian_pg_config() {
	local prefix
	for prefix in "" "$unpacked"; do
		if [[ -x $prefix/usr/lib/postgresql/$1/bin/postgres &&
			-f $prefix/usr/include/postgresql/$1/server/postgres.h ]]; then
			echo "$prefix/usr/lib/postgresql/$1/bin/pg_config"
			return
		fi
	done
	return 1
}

# Sets PG_CONFIG to Debian's build of one of the given major versions, installing it if need be.
use_debian_postgres() {
	local version dir
	for version; do
		PG_CONFIG=$(debian_pg_config "$version") && return
	done
	prepare_apt "PostgreSQL and its development files"
	for version; do
		apt_offers "postgresql-server-dev-$version" || continue
		install_packages "postgresql-$version" "postgresql-server-dev-$version" libicu-dev
		if [[ $apt_mode == unpack ]]; then
			# An installation must be under one prefix: add the part that the system has.
			for dir in /usr/{lib,share,include}/postgresql/"$version"; do
				[[ ! -d $dir ]] || cp -RLu --parents "$dir" "$unpacked"
			done
		fi
		PG_CONFIG=$(debian_pg_config "$version") && return
	done
	die "apt offers no PostgreSQL of these versions: $*. Install one, and set PG_CONFIG"
}

# Sets PG_CONFIG, bindir, pgxs and major.
find_postgres() {
	local supported='^PostgreSQL (1[5-8])' debian='^/usr/lib/postgresql/(1[5-8])/bin'
	local given=${PG_CONFIG:-}
	PG_CONFIG=${given:-pg_config}
	bindir=$("$PG_CONFIG" --bindir 2>/dev/null) || bindir=$PG_CONFIG
	if [[ $bindir =~ $debian ]]; then
		use_debian_postgres "${BASH_REMATCH[1]}"
	elif [[ -z $given && ! $(pg_config --version 2>/dev/null) =~ $supported ]]; then
		use_debian_postgres 18 17 16 15
	fi

	have "$PG_CONFIG" || die "$PG_CONFIG was not found"
	[[ $("$PG_CONFIG" --version) =~ $supported ]] ||
		die "distbucket needs PostgreSQL 15 to 18, not $("$PG_CONFIG" --version)"
	major=${BASH_REMATCH[1]}
	PG_CONFIG=$(realpath -s "$(command -v "$PG_CONFIG")")
	bindir=$("$PG_CONFIG" --bindir)
	pgxs=$("$PG_CONFIG" --pgxs)
	[[ -x $bindir/postgres && -f $pgxs ]] ||
		die "the installation of $PG_CONFIG lacks the server or its development files"
}

# compile FLAVOUR [MAKE ARGUMENT...]
# Runs make in a directory of its own for each flavour, installation and compiler.
compile() {
	local key dir
	if ! have "$bindir/$("$PG_CONFIG" --cc)" && ! { have gcc && [[ -f /usr/include/stdio.h ]]; }; then
		install_packages gcc libc6-dev
	fi
	key=$({ "$PG_CONFIG"; echo "${CC:-} ${COPT:-}"; } | cksum)
	dir=build/objects/$1-pg$major-${key%% *}
	mkdir -p "$dir"
	echo "Building for $("$PG_CONFIG" --version)"
	flock "$dir" make -s -C "$dir" -f ../../../Makefile -j"$(nproc)" \
		PG_CONFIG="$PG_CONFIG" ${CC:+"CC=$CC"} "${@:2}"
}

# Sets clang_format and clang_tidy: version 14 where it can be had, as results vary by version.
find_clang_tools() {
	local suffix=-14
	if ! have clang-format-14 || ! have clang-tidy-14; then
		! have apt-get || prepare_apt
		apt_offers clang-format-14 || suffix=
	fi
	clang_format=clang-format$suffix
	clang_tidy=clang-tidy$suffix
	need "$clang_format" "$clang_format"
	need "$clang_tidy" "$clang_tidy"
}

# Prints those of its arguments that FILES names, or all of them when FILES is empty.
chosen_files() {
	local file
	for file; do
		[[ -n ${FILES:-} && " $FILES " != *" $file "* ]] || echo "$file"
	done
}
