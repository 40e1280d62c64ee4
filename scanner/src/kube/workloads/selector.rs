//! A label selector, as `kubectl --selector` takes it.

use std::fmt;
use std::str::FromStr;

use crate::kube::nodes::requirement::Requirement;
use crate::oci::DecodeError;
use crate::text::{excerpt, pattern};

const PART: &str = r"(?x)^\s*(?: !\s*(?<absent>\w[\w./-]*) | (?<key>\w[\w./-]*)
    (?: \s*(?<sign>==?|!=)\s*(?<value>[\w.-]*) | \s+(?<word>in|notin)\s*\((?<values>[\w.,\s-]*)\) )? )\s*(?<end>,|$)";

/// Conditions on labels that must all hold, such as `team=shop,tier in (web,api),!legacy`.
#[derive(Debug, Clone)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    pub(crate) fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|part| part.holds_for(label(&part.key).map(str::to_owned).as_ref()))
    }
}

impl FromStr for Selector {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let part = pattern(PART);
        let mut requirements = Vec::new();
        let mut rest = text;
        loop {
            let Some(found) = part.captures(rest) else {
                let forms = "write KEY=VALUE, KEY!=VALUE, KEY, !KEY or `KEY in (A,B)`, with commas between them";
                return Err(DecodeError(format!("`{}` is no label selector; {forms}", excerpt(text, 100))));
            };
            let group = |name| found.name(name).map_or("", |part| part.as_str());
            let values = group("values").split(',').map(str::trim);
            requirements.push(match (group("sign"), group("word")) {
                ("=" | "==", _) => Requirement::new(group("key"), "In", [group("value")]),
                ("!=", _) => Requirement::new(group("key"), "NotIn", [group("value")]),
                (_, "in") => Requirement::new(group("key"), "In", values),
                (_, "notin") => Requirement::new(group("key"), "NotIn", values),
                _ if group("key").is_empty() => Requirement::new(group("absent"), "DoesNotExist", [""; 0]),
                _ => Requirement::new(group("key"), "Exists", [""; 0]),
            });
            rest = &rest[found[0].len()..];
            if group("end").is_empty() {
                return Ok(Self(requirements));
            }
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(ToString::to_string)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_kubectl_is_read_and_nothing_else() {
        for (text, read) in [
            ("a=b", "a=b"),
            (" a == b , c!=d", "a=b,c notin (d)"),
            ("example.test/tier in (web, api),!old,new", "example.test/tier in (web,api),!old,new"),
            ("a notin(b),c=", "a notin (b),c="),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().to_string(), read);
        }
        for text in ["", "a=b,", "a:b", "a in b", "=b", "!a=b", "a b", "a=b=c"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
