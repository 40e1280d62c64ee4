//! Puts builds of imgcompat into the cluster's registry.

use super::rig::{Cluster, PUBLIC_REGISTRY};
use crate::real::chart::CHART;
use crate::real::image::{self, STATIC_BINARY};
use crate::support::binary::BINARY;

impl Cluster {
    /// Pushes what the Dockerfile makes of the binary under test, as `imgcompat:TAG`.
    pub fn push_imgcompat(&self, tag: &str) {
        self.push_binary(STATIC_BINARY, tag);
    }

    /// The same for the release to upgrade from, and returns its chart. That is this one, unless
    /// `IMGCOMPAT_TEST_EARLIER` names a checkout that has been built with `cargo build --release`.
    pub fn push_earlier(&self, tag: &str) -> String {
        let Ok(folder) = std::env::var("IMGCOMPAT_TEST_EARLIER") else {
            self.push_imgcompat(tag);
            return CHART.into();
        };
        self.push_binary(&format!("{folder}/target/release/imgcompat"), tag);
        format!("{folder}/deploy/helm/imgcompat")
    }

    fn push_binary(&self, binary: &str, tag: &str) {
        let built = image::build(&self.sandbox, binary, &self.file("pki/public-ca.crt"));
        let archive = self.sandbox.path("image.tar");
        self.sandbox.run("docker", &["save", "--output", &archive, &built.1]).succeeds();
        self.run_line(&format!("{BINARY} push {archive} {PUBLIC_REGISTRY}/imgcompat:{tag} --host this")).succeeds();
    }
}
