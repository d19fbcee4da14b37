# Builds the Rust parts into src/, from where both Makevars files run it:
#
#   sh ../tools/cargo.sh [BINDING_TARGET ENGINE_TARGET]
#
# It leaves libnetbag_r.a, the system libraries that this needs in native-libs, and, if LIBTORCH is
# set, the torch engine. NETBAG_CHECKOUT names a checkout to build from, in place of the staged copy.
set -eu

binding_target=${1:-} engine_target=${2:-}
case $(uname) in
  Darwin) engine_file=libnetbag_torch.dylib ;;
  *_NT-*) engine_file=netbag_torch.dll ;;
  *) engine_file=libnetbag_torch.so ;;
esac

fail() {
  echo "ERROR: $*" >&2
  exit 1
}

# An R that was started from a desktop has not read the shell's profile.
PATH="$PATH:$HOME/.cargo/bin"
command -v cargo >/dev/null || fail "netbag needs cargo: install Rust from https://rustup.rs"
cargo --version
rustc --version

# DESCRIPTION names the least version. cargo would only say so after reading every crate.
least=$(sed -n 's/.*rustc >= 1\.\([0-9]*\).*/\1/p' ../DESCRIPTION)
found=$(rustc --version | sed 's/^rustc 1\.\([0-9]*\).*/\1/')
[ "$found" -ge "$least" ] || fail "netbag needs rustc 1.$least or later, and this is 1.$found: run 'rustup update'"

if [ -n "${LIBTORCH:-}" ] && [ ! -f "$LIBTORCH/include/torch/csrc/api/include/torch/torch.h" ]; then
  fail "LIBTORCH is '$LIBTORCH', which holds no libtorch. Name the folder that has its include/ and lib/," \
    "or unset LIBTORCH to install without the torch engine"
fi

if [ -f ../../rust/netbag/Cargo.toml ] && [ "$(cd ../../rpkg/src && pwd -P)" = "$(pwd -P)" ]; then
  NETBAG_CHECKOUT=../..
fi

if [ -n "${NETBAG_CHECKOUT:-}" ]; then
  sources=$NETBAG_CHECKOUT
  target=${CARGO_TARGET_DIR:-$sources/target}
else
  [ -d staged ] || fail "this package was built without netbag's runtime. Install it with" \
    "remotes::install_git(url, subdir = \"rpkg\", build = FALSE), or from the tarball of \`make dist\`"
  sources=staged
  target=${CARGO_TARGET_DIR:-target}
  trap 'rm -rf target' EXIT
  # cargo goes by times, and a shared target folder may hold a later build of another version.
  touch staged/rust/*/src/lib.rs staged/rust/*/build.rs
fi
mkdir -p "$target"

set -- --release --locked --target-dir "$target"
if [ "$sources" = staged ] && [ -f staged/vendor.tar.xz ]; then
  # Beside the build, so that a target folder that is kept finds its crates where it left them.
  rm -rf "$target/vendor"
  tar -xJf staged/vendor.tar.xz -C "$target"
  set -- "$@" --offline --config "$target/vendor/config.toml"
  # A package may write nothing in the user's home, and cargo keeps its locks in this folder.
  export CARGO_HOME="$(cd "$target" && pwd)/cargo-home"
fi
# A package's build may take two cores, unless its user allows more.
[ "$sources" != staged ] || set -- "$@" --jobs "${CARGO_BUILD_JOBS:-2}"

# rustc writes the list only when it compiles, so the list is kept with what it compiled.
native_libs=$("$R_HOME/bin/Rscript" --vanilla -e "cat(normalizePath(commandArgs(TRUE), '/'))" "$target")/native-libs
cargo rustc "$@" ${binding_target:+--target "$binding_target"} --manifest-path "$sources/rpkg/src/rust/Cargo.toml" \
  -- --print "native-static-libs=$native_libs"
cp "$target/$binding_target/release/libnetbag_r.a" .
# R links itself in, by a name that differs between systems.
tr ' ' '\n' <"$native_libs" | grep -vx -- -lR >native-libs

rm -f "$engine_file"
if [ -n "${LIBTORCH:-}" ]; then
  cargo build "$@" ${engine_target:+--target "$engine_target"} --manifest-path "$sources/Cargo.toml" --package netbag-torch
  cp "$target/$engine_target/release/$engine_file" .
else
  echo "Installing without the torch engine, as LIBTORCH is not set."
fi
