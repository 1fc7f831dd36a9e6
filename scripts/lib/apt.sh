# Debian packages: installed into the system, or unpacked into a folder with no change to it.
# shellcheck shell=bash disable=SC2034

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# apt_get ARGUMENT...: apt-get as root, with no questions.
apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -oDPkg::Lock::Timeout=600 -oAcquire::Retries=3 "$@"
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# candidate PACKAGE: prints the version that apt would install, if it has one.
candidate() { LC_ALL=C apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9].*\)/\1/p'; }

# prepare_apt PACKAGE...: stops, naming the packages, unless apt can install them.
prepare_apt() {
  have apt-get || die "this system has no apt-get; install its equivalent of: $*"
  [[ -n ${apt_is_prepared-} ]] && return
  if ((EUID != 0)); then
    { have sudo && { sudo -n true 2>/dev/null || sudo -v; }; } ||
      die "installing needs root or sudo; have this run: apt-get install $*"
  fi
  # dpkg leaves files here when it is interrupted, and apt then refuses to work.
  if compgen -G '/var/lib/dpkg/updates/[0-9]*' >/dev/null; then
    quietly as_root dpkg --configure --pending || true
  fi
  # An unrelated source that is broken need not stop the installation.
  quietly apt_get update || say "apt-get update failed; going on with the lists at hand"
  apt_is_prepared=1
}

# install_packages [--replace] PACKAGE...: only with --replace may apt remove what conflicts.
install_packages() {
  local options=(--no-remove)
  if [[ ${1-} == --replace ]]; then
    options=()
    shift
  fi
  (($# > 0)) || return 0
  prepare_apt "$@"
  say "installing $*"
  has_installed=true
  quietly apt_get install -y --no-install-recommends "${options[@]}" "$@" ||
    die "apt-get could not install: $*"
}

# make_venv FOLDER REQUIREMENT...
make_venv() {
  local folder=$1
  shift
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  quietly python3 -m venv "$folder"
  quietly "$folder/bin/python" -m pip install "$@" || die "pip could not install: $*"
}

# os_release FIELD: prints a field of /etc/os-release.
os_release() { sed -n "s/^$1=\"\{0,1\}\([^\"]*\).*/\1/p" /etc/os-release 2>/dev/null || true; }

is_debian() { [[ $(os_release ID) == debian ]]; }

# Prints the Debian mirror that this machine uses. Its origin is known only after an update.
debian_mirror() {
  # shellcheck disable=SC2016
  local targets=(apt-get indextargets --format '$(REPO_URI)' 'Component: main')
  {
    "${targets[@]}" 'Origin: Debian' 'Label: Debian'
    "${targets[@]}" --no-release-info "Release: $(os_release VERSION_CODENAME)"
    "${targets[@]}" --no-release-info 'Release: stable'
  } | sed -n 1p
}

# private_apt PROGRAM ARGUMENT...: apt-get or apt-cache, with sources and state in ./apt.
private_apt() {
  local program=$1 state=$PWD/apt
  shift
  "$program" -oDir::Etc::SourceList="$state/sources.list" -oDir::Etc::SourceParts="$state/none" \
    -oDir::Etc::Preferences=/dev/null -oDir::Etc::PreferencesParts="$state/none" \
    -oDir::State::Lists="$state/lists" -oDir::State::status=/dev/null -oDir::Cache="$state/cache" \
    -oDir::Cache::pkgcache="$state/cache/packages.bin" -oAPT::Default-Release= \
    -oAPT::Architecture="$(<"$state/architecture")" \
    -oAPT::Architectures="$(<"$state/architecture")" \
    -oAPT::Sandbox::User="$(id -un)" -oAcquire::Languages=none -oAcquire::Retries=3 "$@"
}

# open_archive ARCHITECTURE SUITE...: reads the signed indexes of these suites for private_apt.
open_archive() {
  local architecture=$1 keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror suite
  shift
  mirror=$(debian_mirror)
  [[ -n $mirror ]] || die "apt's sources name no Debian mirror"
  mkdir -p apt/{none,cache,lists/partial}
  echo "$architecture" >apt/architecture
  for suite; do
    echo "deb [arch=$architecture target=Packages signed-by=$keyring] $mirror $suite main"
  done >apt/sources.list
  quietly private_apt apt-get update --error-on=any ||
    die "could not read Debian's package index ($*) from $mirror"
}

# package_field PACKAGE/SUITE FIELD
package_field() { private_apt apt-cache show --no-all-versions "$1" | sed -n "s/^$2: //p"; }

# unpack PACKAGE/SUITE...: downloads the packages, and unpacks them under the current folder.
unpack() {
  local file
  quietly private_apt apt-get download "$@" || die "could not download: $*"
  for file in ./*.deb; do
    dpkg -x "$file" .
    rm "$file"
  done
}
