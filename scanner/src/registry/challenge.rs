//! Depends on nothing else in this crate, so that the fuzz target can include it.

use url::Url;

/// How a registry asks to be logged in to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String>, scope: Option<String> },
}

impl Challenge {
    /// Reads `WWW-Authenticate` values. Bearer wins where both are offered.
    pub(crate) fn parse<'a>(headers: impl Iterator<Item = &'a str>) -> Option<Self> {
        let offers = headers.flat_map(|header| http_auth::ChallengeParser::new(header).map_while(Result::ok));
        let challenges = offers.filter_map(|offer| {
            let parameter = |wanted: &str| {
                offer
                    .params
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                    .map(|(_, value)| value.to_unescaped())
            };
            match offer.scheme.to_ascii_lowercase().as_str() {
                "basic" => Some(Self::Basic),
                "bearer" => Some(Self::Bearer {
                    realm: Url::parse(&parameter("realm")?).ok()?,
                    service: parameter("service"),
                    scope: parameter("scope"),
                }),
                _ => None,
            }
        });
        challenges.min_by_key(|challenge| *challenge == Self::Basic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_inside_a_scope_does_not_split_it() {
        let headers = [r#"Basic realm="r""#, r#"BEARER realm="https://a.test/t",scope="repository:x:pull,push""#];
        let Some(Challenge::Bearer { scope, service, .. }) = Challenge::parse(headers.into_iter()) else { panic!() };
        assert_eq!((scope.as_deref(), service), (Some("repository:x:pull,push"), None));
    }

    #[test]
    fn a_challenge_that_cannot_be_answered_is_none() {
        for header in ["Negotiate", "Bearer service=\"x\"", "Bearer realm=\"not a url\"", "\"", ""] {
            assert_eq!(Challenge::parse([header].into_iter()), None, "{header}");
        }
    }
}
