//! What a check of a repository has read, and what it has passed over.

use std::path::PathBuf;

use imgcompat_common::text::{excerpt, printable};
use imgcompat_scanner::definitions::{Definitions, Kind};

use crate::output::counted;

#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) manifests: usize,
    /// Each has a warning of its own.
    pub(crate) not_judged: usize,
    /// Their names were of interest, and their content is not.
    pub(crate) others: usize,
    pub(crate) excluded: Vec<PathBuf>,
    /// What `[[check.files]]` leaves out.
    pub(crate) unlisted: Vec<PathBuf>,
}

impl Inventory {
    pub(crate) fn sentences(&self, definitions: &Definitions) -> String {
        let count = |wanted| definitions.kinds_read().filter(|kind| *kind == wanted).count();
        let read = [
            (count(Kind::Dockerfile), "Dockerfile"),
            (count(Kind::Compose), "Compose file"),
            (count(Kind::Bake), "bake file"),
            (count(Kind::Task), "ECS task definition"),
            (self.manifests, "Kubernetes file"),
        ];
        let some = |(count, noun): (usize, &str)| (count > 0).then(|| counted(count, noun));
        let checked: Vec<String> = read.into_iter().filter_map(some).collect();

        let named = |paths: &[PathBuf]| {
            excerpt(&Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", "), 300)
        };
        let mut passed =
            Vec::from_iter(some((self.not_judged, "file")).map(|files| format!("{files} that cannot be judged")));
        passed.extend(some((self.others, "file")).map(|files| format!("{files} with no workload")));
        if !self.unlisted.is_empty() {
            passed.push(format!("what [[check.files]] does not list ({})", named(&self.unlisted)));
        }
        if !self.excluded.is_empty() {
            passed.push(format!("what is excluded ({})", named(&self.excluded)));
        }
        passed.push("what ignore files list".into());
        format!("Checked {}\nPassed over {}\n", checked.join(", "), printable(&passed.join(", ")))
    }
}
