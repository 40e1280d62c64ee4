#!/usr/bin/env bash
# On Windows Server 2022 with Docker and Git Bash: builds images on Microsoft's bases, starts each, and compares that
# with the verdict of the imgcompat that is given. It pulls those bases, so only the workflow's Windows job runs it.
set -euo pipefail
imgcompat=$(realpath "$1")
nano=mcr.microsoft.com/windows/nanoserver:ltsc2022
core=mcr.microsoft.com/windows/servercore:ltsc2022
export MSYS_NO_PATHCONV=1

cd "$(mktemp -d)"
echo 'fn main() {}' >main.rs
rustup target add i686-pc-windows-msvc
rustc main.rs -o dynamic.exe
rustc main.rs -o static.exe -C target-feature=+crt-static
rustc main.rs -o narrow.exe -C target-feature=+crt-static --target i686-pc-windows-msvc
echo 'class Program { static void Main() {} }' >main.cs
/c/Windows/Microsoft.NET/Framework64/v4.0.30319/csc.exe -nologo -out:managed.exe main.cs

status=0
for base in $nano $core; do
  for command in '["static.exe"]' '["dynamic.exe"]' '["narrow.exe"]' '["managed.exe"]' '["absent.exe"]' \
    '["powershell", "-Command", "exit"]' 'static' 'dynamic' 'absent' 'echo hello'; do
    printf 'FROM %s\nCOPY *.exe /\nCMD %s\n' "$base" "$command" >Dockerfile
    docker build --quiet --tag starts . >/dev/null
    real=starts ours=starts
    docker run --rm --network none starts >/dev/null 2>&1 || real=fails
    "$imgcompat" check docker-daemon:starts --host this >verdict.txt || ours=fails
    echo "$base $command: it $real, and we say that it $ours"
    [ $real = $ours ] || { cat verdict.txt; status=1; }
  done
done
exit $status
