//! Sizes, lengths of time and networks, as people write them.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

macro_rules! deserialized_from_text {
    ($($kind:ty),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}

deserialized_from_text!(ByteSize, Interval, Network);

/// A number of bytes, written as `50GiB`, `50Gi` or `500MB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = text[..text.len() - unit.len()].parse::<f64>().ok();
        let unit = unit.trim().to_ascii_lowercase();
        let unit = unit.strip_suffix('b').unwrap_or(&unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
        let size = number.zip(power).map(|(number, power)| Self((number * base.powi(power as i32)) as u64));
        size.ok_or_else(|| "expected a size such as 50GiB or 500MB".into())
    }
}

/// A length of time, written as `30s`, `5m`, `24h` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Interval(pub Duration);

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = if text == "0" { Some(jiff::Span::new()) } else { text.parse().ok() };
        let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
        duration
            .and_then(|duration| duration.try_into().ok())
            .map(Self)
            .ok_or_else(|| "expected a time such as 30s, 5m or 24h".into())
    }
}

/// An address range such as `10.0.0.0/16`, or one address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub(crate) IpNet);

impl Network {
    pub(crate) fn any_contains(networks: &[Self], address: IpAddr) -> bool {
        networks.iter().any(|network| network.0.contains(&address))
    }
}

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| "expected an address or a range such as 10.0.0.0/16".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_with_their_units() {
        for (text, bytes) in [("50GiB", 50 << 30), ("1.5Mi", 3 << 19), ("2 kB", 2000), ("7", 7)] {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)));
        }
        for (text, millis) in [("0", 0), ("250ms", 250), ("1h30m", 5_400_000), ("2d", 172_800_000)] {
            assert_eq!(text.parse(), Ok(Interval(Duration::from_millis(millis))));
        }
        assert!("lots".parse::<ByteSize>().is_err() && "-1GiB".parse::<ByteSize>().is_err());
        assert!("30".parse::<Interval>().is_err() && "-3s".parse::<Interval>().is_err());
    }
}
