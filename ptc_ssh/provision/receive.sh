# The host's side of provisioning. The client sets marker, name, executable and force above this line, and wraps it
# all in braces, so that the shell has read the whole script before anything else comes on standard input.

say() { printf '\n%s %s\n' "$marker" "$*"; }
fail() {
    say failed "$(printf %s "$*" | tail -n 3 | tr '\n' ' ')"
    exit 1
}
try() { said=$("$@" 2>&1 </dev/null) || fail "$1: $said"; }

umask 022
base=${HOME:-$(echo ~)}/.local/share/ptc-ssh
say prefix "$base/$name"
if [ -z "$force" ] && [ -x "$base/$name/bin/$executable" ]; then
    say present
    exit 0
fi

for tool in dd wc tar gzip; do
    command -v $tool >/dev/null || fail "$tool is not installed"
done
if command -v sha256sum >/dev/null; then
    digest=sha256sum
elif command -v shasum >/dev/null; then
    digest='shasum -a 256'
else
    fail "sha256sum is not installed"
fi

stage=$base/.staging-$marker
trap 'rm -rf "$stage"; rmdir "$base" 2>/dev/null' EXIT
trap 'exit 1' HUP INT PIPE TERM
try mkdir -p "$stage/$name"
find "$base/." -maxdepth 1 -name '.staging-*' -mtime +0 -exec rm -rf {} + 2>/dev/null
say platform "$(uname -s) $(uname -m) $(getconf GNU_LIBC_VERSION 2>/dev/null)"

read -r size sha256 || exit 1
have=0
while [ $have -lt "$size" ]; do
    # dd reads at most a block each time, so this never waits for more than is still to come.
    blocks=$(((size - have) / 65536))
    said=$(dd bs=65536 count=$((blocks > 32 ? 32 : blocks > 0 ? blocks : 1)) 2>&1 >>"$stage/archive") ||
        fail "$(printf %s "$said" | head -n 1)"
    had=$have
    have=$(($(wc -c <"$stage/archive")))
    [ $have -gt $had ] || exit 1
    say received $have
done

case $($digest <"$stage/archive") in
"$sha256"*) ;;
*) fail "the archive arrived with another SHA-256" ;;
esac
try tar -xzof "$stage/archive" -C "$stage/$name"
version=$("$stage/$name/bin/$executable" --version 2>&1 </dev/null) || fail "it does not run there: $version"

if [ -e "$base/$name" ] && { [ -n "$force" ] || [ ! -x "$base/$name/bin/$executable" ]; }; then
    try mv "$base/$name" "$stage/replaced"
fi
# A rename onto a folder that holds something fails, so of two clients the first wins.
said=$(mv "$stage/$name" "$base/" 2>&1 </dev/null) || [ -x "$base/$name/bin/$executable" ] || fail "$said"
rm -rf "$stage"
say installed "$(printf %s "$version" | head -n 1)"
