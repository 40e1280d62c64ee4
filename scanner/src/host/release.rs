use jiff::civil::Date;

pub(crate) const SERVER_2016: u32 = 14393;
pub(crate) const SERVER_2019: u32 = 17763;
pub(crate) const SERVER_2022: u32 = 20348;
pub(crate) const SERVER_2025: u32 = 26100;

/// Windows Server, or Windows 10 and 11.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Edition {
    /// Windows Server.
    Server,
    /// Windows 10 or 11.
    Client,
}

/// One release of Windows Server or of the Windows client.
#[derive(Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Release {
    /// The third number of its version.
    pub build: u32,
    /// Server or client. Some builds shipped as both.
    pub edition: Edition,
    /// Microsoft's name for it.
    pub name: &'static str,
    /// The tag of its base images, if it has any.
    pub base_tag: Option<&'static str>,
    /// Short names, which match in any letter case.
    pub aliases: &'static [&'static str],
    /// The last day of servicing, as `YYYY-MM-DD`.
    pub serviced_until: &'static str,
}

type Names = &'static [&'static str];

const fn server(build: u32, name: &'static str, aliases: Names, serviced_until: &'static str) -> Release {
    Release { build, edition: Edition::Server, name, base_tag: Some(aliases[0]), aliases, serviced_until }
}

const fn client(build: u32, name: &'static str, aliases: Names, serviced_until: &'static str) -> Release {
    Release { build, edition: Edition::Client, name, base_tag: None, aliases, serviced_until }
}

/// Every known release: the servers by build, then the clients. The sources are in `docs/compatibility.md`.
pub static RELEASES: &[Release] = &[
    server(SERVER_2016, "Windows Server 2016", &["ltsc2016", "2016", "1607", "rs1", "sac2016"], "2027-01-11"),
    server(16299, "Windows Server, version 1709", &["1709", "rs3"], "2019-04-09"),
    server(17134, "Windows Server, version 1803", &["1803", "rs4"], "2019-11-12"),
    server(17763, "Windows Server 2019", &["ltsc2019", "2019", "1809", "rs5"], "2029-01-09"),
    server(18362, "Windows Server, version 1903", &["1903", "19h1"], "2020-12-08"),
    server(18363, "Windows Server, version 1909", &["1909", "19h2"], "2021-05-11"),
    server(19041, "Windows Server, version 2004", &["2004", "20h1"], "2021-12-14"),
    server(19042, "Windows Server, version 20H2", &["20H2", "2009"], "2022-08-09"),
    server(SERVER_2022, "Windows Server 2022", &["ltsc2022", "2022", "21h2"], "2031-10-14"),
    Release { base_tag: None, ..server(25398, "Windows Server, version 23H2", &["23h2"], "2026-05-12") },
    server(SERVER_2025, "Windows Server 2025", &["ltsc2025", "2025", "24h2", "25h1"], "2034-10-10"),
    client(14393, "Windows 10, version 1607", &["1607", "rs1"], "2019-04-09"),
    client(15063, "Windows 10, version 1703", &["1703", "rs2"], "2019-10-08"),
    client(16299, "Windows 10, version 1709", &["1709", "rs3"], "2020-10-13"),
    client(17134, "Windows 10, version 1803", &["1803", "rs4"], "2021-05-11"),
    client(17763, "Windows 10, version 1809", &["1809", "rs5"], "2021-05-11"),
    client(18362, "Windows 10, version 1903", &["1903", "19h1"], "2020-12-08"),
    client(18363, "Windows 10, version 1909", &["1909", "19h2"], "2022-05-10"),
    client(19041, "Windows 10, version 2004", &["2004", "20h1"], "2021-12-14"),
    client(19042, "Windows 10, version 20H2", &["20h2", "2009"], "2023-05-09"),
    client(19043, "Windows 10, version 21H1", &["21h1"], "2022-12-13"),
    client(19044, "Windows 10, version 21H2", &["21h2"], "2024-06-11"),
    client(19045, "Windows 10, version 22H2", &["22h2"], "2025-10-14"),
    client(22000, "Windows 11, version 21H2", &["21h2"], "2024-10-08"),
    client(22621, "Windows 11, version 22H2", &["22h2"], "2025-10-14"),
    client(22631, "Windows 11, version 23H2", &["23h2"], "2026-11-10"),
    client(26100, "Windows 11, version 24H2", &["24h2"], "2027-10-12"),
    client(26200, "Windows 11, version 25H2", &["25h2"], "2028-10-10"),
    client(26300, "Windows 11, version 26H2", &["26h2"], "2029-10-09"),
    client(28000, "Windows 11, version 26H1", &["26h1"], "2029-03-13"),
];

impl Release {
    /// The release with this build: that of `edition` if there is one, else the other's.
    pub fn find(build: u32, edition: Edition) -> Option<&'static Self> {
        RELEASES.iter().filter(|release| release.build == build).min_by_key(|release| release.edition != edition)
    }

    /// Whether it still gets updates on `day`.
    pub fn is_serviced_on(&self, day: Date) -> bool {
        self.serviced_until.parse().is_ok_and(|last: Date| day <= last)
    }

    /// Whether it is a long-term release of Windows Server, as nearly every cluster runs.
    pub(crate) fn is_long_term(&self) -> bool {
        self.base_tag.is_some_and(|tag| tag.starts_with("ltsc"))
    }

    /// The release's name, or the bare build where the table has none.
    pub(crate) fn name_of(build: u32, edition: Edition) -> String {
        Self::find(build, edition).map_or_else(|| format!("Windows build {build}"), |release| release.name.to_owned())
    }
}
