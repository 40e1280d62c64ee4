# Installs a released imgcompat for Windows, once its checksum is right. For Windows PowerShell 5.1 and PowerShell 7.
# It needs tar, which comes with Windows Server 2019, Windows 10 1803 and later.
#
#   install.ps1 BASE_URL FOLDER [SHA256]
#
# BASE_URL is where a release's files are: the archives and SHA256SUMS. That list comes from the same place as the
# archive, so it shows damage and not forgery. To rule that out too, give the archive's SHA256 yourself.
param([string] $BaseUrl, [string] $Folder, [string] $Sha256)

$ErrorActionPreference = 'Stop'
# Windows PowerShell downloads many times slower while it draws a progress bar.
$ProgressPreference = 'SilentlyContinue'
if (-not $BaseUrl -or -not $Folder) { throw 'usage: install.ps1 BASE_URL FOLDER [SHA256]' }
if (-not (Get-Command tar -ErrorAction SilentlyContinue)) {
    throw 'tar is not on PATH. It comes with Windows Server 2019, Windows 10 1803 and later, and with Git for Windows'
}
# Zero leaves the choice to Windows. An older .NET Framework has a list instead, which lacks TLS 1.2.
if ([int][Net.ServicePointManager]::SecurityProtocol -ne 0) {
    [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor [Net.SecurityProtocolType]::Tls12
}

$archive = 'imgcompat-x86_64-pc-windows-msvc.tar.gz'
$work = Join-Path ([IO.Path]::GetTempPath()) ([IO.Path]::GetRandomFileName())
New-Item -ItemType Directory -Path $work | Out-Null

function Get-ReleaseFile([string] $Name) {
    $path = Join-Path $work $Name
    try {
        Invoke-WebRequest -UseBasicParsing -Uri "$($BaseUrl.TrimEnd('/'))/$Name" -OutFile $path
    } catch {
        throw "cannot download $Name. Check BASE_URL. $($_.Exception.Message)"
    }
    $path
}

try {
    if (-not $Sha256) {
        foreach ($line in Get-Content -LiteralPath (Get-ReleaseFile 'SHA256SUMS')) {
            $sum, $name = $line.Trim() -split '\s+\*?', 2
            if ($name -eq $archive) { $Sha256 = $sum }
        }
        if (-not $Sha256) { throw "SHA256SUMS does not list $archive" }
    }
    $actual = (Get-FileHash -Algorithm SHA256 -LiteralPath (Get-ReleaseFile $archive)).Hash.ToLower()
    if ($actual -ne $Sha256) { throw "the checksum of $archive is $actual, and should be $Sha256" }

    # Git's tar takes the colon of a drive for a remote host, so no path is given to it.
    Push-Location -LiteralPath $work
    try { tar -xzf $archive imgcompat.exe } finally { Pop-Location }
    if ($LASTEXITCODE -ne 0) { throw "cannot unpack $archive" }

    New-Item -ItemType Directory -Force -Path $Folder | Out-Null
    $program = Join-Path $Folder 'imgcompat.exe'
    Move-Item -Force -LiteralPath (Join-Path $work 'imgcompat.exe') -Destination $program
    Write-Output "Installed $program"
} finally {
    Remove-Item -Recurse -Force -LiteralPath $work
}
