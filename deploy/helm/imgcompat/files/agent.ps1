# Does what `imgcompat node-config --watch --host this` does, on a Windows node that has no imgcompat.
# src/node_config gives the reasons for each rule, and tests/it/node_config runs the same cases on both.
# It must run in Windows PowerShell 5.1.
#
# Variables: MIRROR_URL, REGISTRIES (with commas), CONFIG_PATH, NODE_NAME, CA_FILE and FORCE.
# The file `ready` lies in the container's own folder while pulls go through the mirror.
param(
    # Ask the running agent to leave the node as it was, and wait for that. PowerShell gets no signal that it can act on.
    [switch] $Stop
)
Set-StrictMode -Version 2
$ErrorActionPreference = 'Stop'

$ownFile = '# Written by imgcompat node-config.'
$begin = '# BEGIN imgcompat. `imgcompat node-config --remove` takes these lines out.'
$end = '# END imgcompat'
$folderStays = "# The folder was here before, and stays.`n"
$hostsName, $originalName = 'hosts.toml', 'hosts.toml.imgcompat-original'
$caName, $draftName = 'imgcompat-ca.pem', 'imgcompat.draft'
$probeTimeoutMs, $probeEveryMs, $retryAfterMs = 3000, 3000, 1000

$mirror = $env:MIRROR_URL.TrimEnd('/')
$readyFile, $stopFile, $lockFile = 'ready', 'stop', 'lock' | ForEach-Object {
    [IO.Path]::Combine($env:CONTAINER_SANDBOX_MOUNT_POINT, $_)
}
$ordinal = [StringComparison]::Ordinal

# ---- Text. Files are read as Latin-1, one character for each byte, so that every byte comes back as it was.

$latin1 = [Text.Encoding]::GetEncoding(28591)
$byteOrderMark = '^(?:\xEF\xBB\xBF)?'
$tableLine = '(?m)(?<=^|\A\xEF\xBB\xBF)[ \t]*\[[ \t]*(?:[\w-]+|"host"|"header")[ \t]*[.\]]'

function Read-Text([string] $Path) {
    if ([IO.File]::Exists($Path)) { $latin1.GetString([IO.File]::ReadAllBytes($Path)) }
}

# -eq and -ceq pass over some characters.
function Test-Same($Left, $Right) {
    $null -ne $Left -and $null -ne $Right -and [string]::Equals($Left, $Right, $ordinal)
}

function Split-BeforeTables([string] $Text) {
    $first = [regex]::Match($Text, $tableLine)
    $offset = if ($first.Success) { $first.Index } else { $Text.Length }
    $Text.Substring(0, $offset), $Text.Substring($offset)
}

function Merge-Table([string] $Original, [string] $Table) {
    $keys, $tables = Split-BeforeTables $Original
    if ($tables.Length -eq 0 -and -not $keys.EndsWith("`n", $ordinal)) { return "$keys`n$begin`n$Table$end" }
    "$keys$begin`n$Table$end`n$tables"
}

# Gives nothing if the text has none of our lines.
function Get-TextWithoutOurs([string] $Text) {
    $isOwnFile = $Text -cmatch ($byteOrderMark + [regex]::Escape($ownFile))
    $marked = [regex]::Match($Text, "(?s)\A(.*?)$([regex]::Escape($begin)).*?$([regex]::Escape($end))(\r?\n)?(.*)\z")
    if (-not $marked.Success) { return }
    $before, $after = $marked.Groups[1].Value, $marked.Groups[3].Value
    if ($isOwnFile) { $before = $before -creplace '\A.*\n?' }
    if (-not $marked.Groups[2].Success -and $after.Length -eq 0) { $before = $before -creplace '\n\z' }
    $before + $after
}

# Why our table cannot join this text, if it cannot. PowerShell has no TOML parser, so this checks each statement's shape.
function Get-MergeObstacle([string] $Text) {
    $utf8 = $latin1.GetString([Text.Encoding]::UTF8.GetBytes([Text.Encoding]::UTF8.GetString($latin1.GetBytes($Text))))
    if ($Text.IndexOf([char] 0) -ge 0 -or -not (Test-Same $utf8 $Text)) {
        return 'it is not saved as UTF-8, so containerd cannot read it'
    }
    $string = '"(?:[^"\\\n]|\\[btnfr"\\]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8})*"|''[^''\n]*'''
    $key = "(?:[\w-]+|$string)(?:[ \t]*\.[ \t]*(?:[\w-]+|$string))*"
    $bracketed = "[\[{](?>$string|#.*|(?<open>[\[{])|(?<-open>[\]}])|[^\[\]{}`"'#])*(?(open)(?!))[\]}]"
    $statement = [regex] "\G[ \t]*(?:\[[ \t]*$key[ \t]*\]|$key[ \t]*=[ \t]*(?:$string|true|false|\d+|$bracketed))?[ \t]*(?:#.*)?\r?(?:\n|\z)"
    $offset = [regex]::Match($Text, $byteOrderMark).Length
    while ($offset -lt $Text.Length) {
        $found = $statement.Match($Text, $offset)
        if (-not $found.Success) {
            $line = $Text.Substring(0, $offset).Split("`n").Count
            return "line $line is not valid TOML, so containerd ignores the whole file"
        }
        $offset += $found.Length
    }
    if ((Split-BeforeTables $Text)[0] -cmatch '(?m)^[ \t]*"?host"?[ \t]*[.=]') {
        'its hosts are not written as [host."URL"] tables'
    }
}

function Get-Table([string] $Beside) {
    $url = if ($Beside.Contains("`"$mirror`"") -or $Beside.Contains("'$mirror'")) { "$mirror/v2" } else { $mirror }
    $architecture = if ($env:PROCESSOR_ARCHITECTURE -eq 'ARM64') { 'arm64' } else { 'amd64' }
    $lines = @("[host.`"$url`"]", 'capabilities = ["pull", "resolve"]', 'dial_timeout = "2s"')
    if ($env:CA_FILE) { $lines += "ca = `"$caName`"" }
    $lines += '', "[host.`"$url`".header]"
    $lines += "X-Imgcompat-Host = `"windows/${architecture}:10.0.$([Environment]::OSVersion.Version.Build)`""
    $lines += "X-Imgcompat-Node = `"$($env:NODE_NAME.ToLowerInvariant())`""
    ($lines -join "`n") + "`n"
}

# ---- One registry's folder

function Read-Folder([string] $Name) {
    $path = [IO.Path]::Combine($env:CONFIG_PATH, $Name)
    $hosts, $kept = [IO.Path]::Combine($path, $hostsName), [IO.Path]::Combine($path, $originalName)
    $current = Read-Text $hosts
    $original = Get-TextWithoutOurs $current
    $hasEntry = $null -ne $original
    if (-not $hasEntry) { $original = $current } elseif ($original.Length -eq 0) { $original = Read-Text $kept }

    $exists = [IO.Directory]::Exists($path)
    $otherFiles = @(if ($exists) {
        [IO.Directory]::GetFileSystemEntries($path) | ForEach-Object { [IO.Path]::GetFileName($_) } |
            Where-Object { $_ -notin $hostsName, $originalName, $caName, $draftName } | Sort-Object
    })
    $wasMade = if ($hasEntry) { -not $current.Contains($folderStays) } else { -not $exists }
    @{
        Name = $Name; Path = $path; Hosts = $hosts; Kept = $kept; Ca = [IO.Path]::Combine($path, $caName)
        Current = $current; Original = $original; HasEntry = $hasEntry; OtherFiles = $otherFiles
        IsOurs = $wasMade -and $null -eq $original -and $otherFiles.Count -eq 0
    }
}

function Get-CertificateKeys($Folder, [string] $Prefix) {
    $authorities = @($Folder.OtherFiles -clike '*.crt' | ForEach-Object { "`"$Prefix$_`"" })
    $clients = @($Folder.OtherFiles -clike '*.cert' | ForEach-Object {
        $key = $_ -creplace '\.cert$', '.key'
        if ($key -notin $Folder.OtherFiles) { $key = $_ }
        "[`"$Prefix$_`",`"$Prefix$key`"]"
    })
    $keys = ''
    if ($authorities) { $keys += "ca = [$($authorities -join ',')]`n" }
    if ($clients) { $keys += "client = [$($clients -join ',')]`n" }
    $latin1.GetString([Text.Encoding]::UTF8.GetBytes($keys))
}

# Our table with the settings of a folder that containerd no longer reads for this registry.
function Get-Inherited($Folder) {
    $prefix = "../$($Folder.Name)/"
    if (-not $Folder.Original -or (Get-MergeObstacle $Folder.Original)) {
        return (Get-CertificateKeys $Folder $prefix) + (Get-Table '')
    }
    $pieces = foreach ($piece in ($Folder.Original -creplace $byteOrderMark) -csplit '(?<=["''])') {
        $name = $piece -creplace '["'']\z'
        if ($name -notmatch '^[\\/]|[:\n]' -and [IO.File]::Exists("$($Folder.Path)/$name")) { $prefix }
        $piece
    }
    $moved = -join $pieces
    $keys, $tables = Split-BeforeTables $moved
    "$keys`n$(Get-Table $moved)`n$tables`n"
}

function Get-Wanted($Folder, $Target) {
    if ($Folder.Original -and $env:FORCE -ne 'true') {
        $obstacle = Get-MergeObstacle $Folder.Original
        if ($obstacle) { throw "cannot add the mirror to $($Folder.Hosts): $obstacle" }
        return Merge-Table $Folder.Original (Get-Table $Folder.Original)
    }
    if ($Folder.IsOurs) {
        $shadowed = @($Target.Shadowed | ForEach-Object { Read-Folder $_ } | Where-Object { -not $_.IsOurs })
        $content = if ($shadowed) { Get-Inherited $shadowed[0] } else { Get-Table '' }
    } else {
        $content = $folderStays + (Get-CertificateKeys $Folder '') + (Get-Table '')
    }
    "$ownFile`n$begin`n$content$end`n"
}

# containerd must never read half of a file. What was at the path moves to $Backup, if that is given.
function Write-Whole([string] $Path, [string] $Text, $Backup = [NullString]::Value) {
    $draft = [IO.Path]::Combine([IO.Path]::GetDirectoryName($Path), $draftName)
    $stream = [IO.File]::Create($draft)
    try {
        $stream.Write($latin1.GetBytes($Text), 0, $Text.Length)
        $stream.Flush($true)
    } finally { $stream.Dispose() }
    if ([IO.File]::Exists($Path)) { [IO.File]::Replace($draft, $Path, $Backup) } else { [IO.File]::Move($draft, $Path) }
}

function Update-KeptOriginal($Folder) {
    if ($null -eq $Folder.Original) {
        [IO.File]::Delete($Folder.Kept)
    } elseif (-not (Test-Same (Read-Text $Folder.Kept) $Folder.Original)) {
        Write-Whole $Folder.Kept $Folder.Original
    }
}

function Add-Entry($Target) {
    $folder = Read-Folder $Target.Folder
    $wanted = Get-Wanted $folder $Target
    $ca = if ($env:CA_FILE) { Read-Text (Get-CaPath) }
    $needsCa = $ca -and -not (Test-Same (Read-Text $folder.Ca) $ca)
    if (-not $needsCa -and (Test-Same $folder.Current $wanted)) { return }

    $null = [IO.Directory]::CreateDirectory($folder.Path)
    if ($needsCa) { Write-Whole $folder.Ca $ca }
    if ($null -ne $folder.Original -and -not $folder.HasEntry) {
        Write-Whole $folder.Hosts $wanted $folder.Kept
    } else {
        Update-KeptOriginal $folder
        Write-Whole $folder.Hosts $wanted
    }
    Write-Host "put the mirror in $($folder.Hosts)"
}

function Restore-Folder($Folder) {
    if ($Folder.HasEntry) {
        Update-KeptOriginal $Folder
        if ($null -eq $Folder.Original) {
            [IO.File]::Delete($Folder.Hosts)
        } else {
            [IO.File]::Replace($Folder.Kept, $Folder.Hosts, [NullString]::Value)
        }
        Write-Host "took the mirror out of $($Folder.Hosts)"
    }
    if ([IO.File]::Exists($Folder.Ca) -and -not "$($Folder.Original)".Contains($caName)) {
        # A pull that has just read hosts.toml is about to read the CA.
        Start-Sleep -Milliseconds 100
        [IO.File]::Delete($Folder.Ca)
    }
    foreach ($name in $originalName, $draftName) { [IO.File]::Delete([IO.Path]::Combine($Folder.Path, $name)) }
    if ($Folder.IsOurs) { [IO.Directory]::Delete($Folder.Path) }
}

# ---- Every folder. These give a line for each failure, and one failure does not hold up the others.

$targets = @(foreach ($name in $env:REGISTRIES.Split(',', [StringSplitOptions]::RemoveEmptyEntries)) {
    if ($name.Contains('*')) {
        @{ Folder = '_default'; Shadowed = @() }
    } elseif ($name -match ':\d+$') {
        @{ Folder = $name -replace ':(\d+)$', '_$1_' -replace ':'; Shadowed = ($name -replace ':'), '_default' }
    } else {
        @{ Folder = $name -replace ':'; Shadowed = @('_default') }
    }
})

function Add-Entries {
    foreach ($target in $targets) {
        try { Add-Entry $target } catch { $_.Exception.GetBaseException().Message }
    }
}

# Also where an earlier run put this mirror, for a registry that is no longer listed.
function Remove-Entries([switch] $OnlyUnlisted) {
    if (-not [IO.Directory]::Exists($env:CONFIG_PATH)) { return }
    $thisMirror = '://' + [regex]::Escape(($mirror -replace '^\w+://')) + '(/v2)?"'
    foreach ($path in [IO.Directory]::GetDirectories($env:CONFIG_PATH)) {
        try {
            $name = [IO.Path]::GetFileName($path)
            $isListed = @($targets | Where-Object { $_.Folder -eq $name }).Count -gt 0
            if ($isListed -and $OnlyUnlisted) { continue }
            $folder = Read-Folder $name
            if ($isListed -or ($folder.HasEntry -and $folder.Current -match $thisMirror)) { Restore-Folder $folder }
        } catch { $_.Exception.GetBaseException().Message }
    }
}

# ---- The mirror

function Get-CaPath { [IO.Path]::Combine($env:CONTAINER_SANDBOX_MOUNT_POINT, $env:CA_FILE) }

# As containerd does, this trusts the node's own roots and the CA file.
function Test-Certificate($Certificate, $Presented, [Net.Security.SslPolicyErrors] $Errors) {
    if ($Errors -eq 'None') { return $true }
    if ($Errors -ne 'RemoteCertificateChainErrors' -or -not $env:CA_FILE) { return $false }
    $chain = New-Object Security.Cryptography.X509Certificates.X509Chain
    $chain.ChainPolicy.RevocationMode = 'NoCheck'
    $chain.ChainPolicy.VerificationFlags = 'AllowUnknownCertificateAuthority'
    foreach ($element in $Presented.ChainElements) { $null = $chain.ChainPolicy.ExtraStore.Add($element.Certificate) }
    $trusted = foreach ($block in [regex]::Matches((Read-Text (Get-CaPath)), '-----BEGIN CERTIFICATE-----([^-]+)')) {
        $bytes = [Convert]::FromBase64String($block.Groups[1].Value)
        $null = $chain.ChainPolicy.ExtraStore.Add([Security.Cryptography.X509Certificates.X509Certificate2]::new($bytes))
        [Convert]::ToBase64String($bytes)
    }
    if (-not $chain.Build($Certificate)) { return $false }
    @($chain.ChainElements | Where-Object { [Convert]::ToBase64String($_.Certificate.RawData) -cin $trusted }).Count -gt 0
}

# Why the mirror would not serve a pull from this node, if it would not.
function Get-MirrorFailure {
    $client = $null
    try {
        $url = [Uri] "$($mirror -replace '/v2$')/readyz?from=node"
        $family = if ($url.HostNameType -eq 'IPv6') { 'InterNetworkV6' } else { 'InterNetwork' }
        $client = [Net.Sockets.TcpClient]::new([Net.Sockets.AddressFamily] $family)
        if (-not $client.ConnectAsync($url.DnsSafeHost, $url.Port).Wait($probeTimeoutMs)) { return 'no answer came in time' }
        $stream = $client.GetStream()
        $stream.ReadTimeout = $probeTimeoutMs
        if ($url.Scheme -eq 'https') {
            $validate = [Net.Security.RemoteCertificateValidationCallback] { Test-Certificate $args[1] $args[2] $args[3] }
            $stream = [Net.Security.SslStream]::new($stream, $false, $validate)
            $stream.AuthenticateAsClient($url.DnsSafeHost, $null, [Security.Authentication.SslProtocols]::Tls12, $false)
        }
        $request = "GET $($url.PathAndQuery) HTTP/1.1", "Host: $($url.Authority)", "X-Imgcompat-Node: $env:NODE_NAME", 'Connection: close'
        $bytes = $latin1.GetBytes(($request -join "`r`n") + "`r`n`r`n")
        $stream.Write($bytes, 0, $bytes.Length)
        $status = [IO.StreamReader]::new($stream).ReadLine()
        if ($status -notmatch '^HTTP/1\.\d 2') { "it answered $($status -replace '^HTTP/\S+ |[^ -~]')" }
    } catch {
        $_.Exception.GetBaseException().Message
    } finally {
        if ($client) { $client.Close() }
    }
}

# ---- The agent

function Wait-UnlessStopped([int] $Milliseconds) {
    for ($left = $Milliseconds; $left -gt 0 -and -not [IO.File]::Exists($stopFile); $left -= 500) {
        Start-Sleep -Milliseconds 500
    }
}

function Watch-Mirror {
    $isUp, $lastTroubles = $false, @()
    while (-not [IO.File]::Exists($stopFile)) {
        $failure = Get-MirrorFailure
        if ($failure -and $isUp) {
            Wait-UnlessStopped $retryAfterMs
            $failure = Get-MirrorFailure
        }
        $isUp = -not $failure
        $troubles = @(if ($isUp) { Remove-Entries -OnlyUnlisted; Add-Entries } else { "pulls go around ${mirror}: $failure"; Remove-Entries })
        if ($troubles) { [IO.File]::Delete($readyFile) } else { [IO.File]::WriteAllText($readyFile, 'ready') }
        $troubles | Where-Object { $_ -notin $lastTroubles } | ForEach-Object { Write-Host $_ }
        $lastTroubles = $troubles
        Wait-UnlessStopped $probeEveryMs
    }
}

# Windows cannot replace a file while containerd has it open, so a failure is tried again.
function Restore-Node {
    [IO.File]::Delete($readyFile)
    foreach ($attempt in 1..5) {
        $troubles = @(Remove-Entries)
        if (-not $troubles) { return }
        Start-Sleep -Milliseconds 200
    }
    throw ($troubles -join "`n")
}

# The agent holds this lock for as long as it runs.
function Wait-ForLock {
    foreach ($attempt in 1..100) {
        try { return [IO.File]::Open($lockFile, 'OpenOrCreate', 'ReadWrite', 'None') } catch { Start-Sleep -Milliseconds 200 }
    }
}

if ($Stop) { [IO.File]::WriteAllText($stopFile, '') }
$lock = Wait-ForLock
try {
    if (-not $Stop) { Watch-Mirror }
} finally {
    Restore-Node
    if ($lock) { $lock.Dispose() }
}
