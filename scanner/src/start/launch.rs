//! What a pod, a service or a task changes about the way that an image starts.

use crate::oci::Process;
use crate::report::Purpose;

/// One argument or value. `None` if it comes from somewhere that cannot be seen.
pub(crate) type Word = Option<String>;

/// The default is the image's own way.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Launch {
    /// It replaces both the image's entrypoint and its command.
    pub(crate) entrypoint: Option<Vec<Word>>,
    pub(crate) arguments: Option<Vec<Word>>,
    pub(crate) probes: Vec<(Purpose, Vec<Word>)>,
    /// As `USER` is written.
    pub(crate) user: Option<Word>,
    pub(crate) windows_user: Option<String>,
    /// Further groups of that user.
    pub(crate) groups: Vec<u32>,
    pub(crate) working_dir: Option<Word>,
    /// Only those that [`Self::set`] keeps.
    pub(crate) variables: Vec<(String, Word)>,
    /// More come from a file, a ConfigMap or a Secret.
    pub(crate) has_unseen_variables: bool,
    pub(crate) mounts: Vec<Word>,
    pub(crate) is_pod: bool,
    /// The runtime then has CAP_DAC_OVERRIDE until the first program runs, whoever the user is.
    pub(crate) keeps_capabilities: bool,
    pub(crate) host_process: bool,
    pub(crate) must_not_be_root: bool,
    /// A setting for which Docker or the API server refuses a Windows container.
    pub(crate) not_for_windows: Option<&'static str>,
}

impl Launch {
    /// Keeps a variable if it bears on the start. The others are many, and may be secret.
    pub(crate) fn set(&mut self, name: &str, value: impl FnOnce() -> Word) {
        if name.eq_ignore_ascii_case("path")
            || name == "BASH_ENV"
            || name.starts_with("LD_")
            || name.starts_with("DOTNET_R")
        {
            self.variables.push((name.to_owned(), value()));
        }
    }

    pub(super) fn command(&self, image: &Process) -> Vec<Word> {
        let known = |words: &[String]| Vec::from_iter(words.iter().cloned().map(Some));
        let mut words = self.entrypoint.clone().unwrap_or_else(|| known(&image.entrypoint));
        // This is how an entrypoint is reset.
        if words == [Some(String::new())] {
            words.clear();
        }
        match (&self.arguments, &self.entrypoint) {
            (Some(arguments), _) => words.extend(arguments.iter().cloned()),
            (None, None) => words.extend(known(&image.cmd)),
            (None, Some(_)) => {}
        }
        words
    }
}
