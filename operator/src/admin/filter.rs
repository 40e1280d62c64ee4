//! Which workloads the page and its JSON show.

use url::form_urlencoded;

use crate::audit::Judged;

/// An empty field lets all through.
#[derive(Default)]
pub(super) struct Filter {
    pub(super) namespace: String,
    pub(super) pool: String,
    pub(super) state: String,
    /// A part of the workload's name, or of its team, release or application.
    pub(super) search: String,
}

impl Filter {
    pub(super) fn of(query: &str) -> Self {
        let mut filter = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let field = match &*key {
                "namespace" => &mut filter.namespace,
                "pool" => &mut filter.pool,
                "state" => &mut filter.state,
                "search" => &mut filter.search,
                _ => continue,
            };
            *field = value.trim().into();
        }
        filter
    }

    pub(super) fn query(&self) -> String {
        let fields =
            [("namespace", &self.namespace), ("pool", &self.pool), ("state", &self.state), ("search", &self.search)];
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields.iter().filter(|(_, value)| !value.is_empty()))
            .finish()
    }

    pub(super) fn admits(&self, judged: &Judged) -> bool {
        let search = self.search.to_lowercase();
        let has_words = |text: &str| text.to_lowercase().contains(&search);
        (self.namespace.is_empty() || self.namespace == judged.name.namespace)
            && (self.pool.is_empty() || judged.verdict_on(&self.pool).is_some())
            && (self.state.is_empty() || self.state == judged.state.word())
            && (has_words(&judged.name.name) || judged.owners().any(|(_, name)| has_words(name)))
    }
}
