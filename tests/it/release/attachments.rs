use serde_json::{Value, json};

use super::{complaint, push};
use crate::support::attachments::{SBOM, referrer, signatures, tag_for};
use crate::support::binary::Sandbox;
use crate::support::images::*;
use crate::support::registry::{Act, Registry};

/// `staging:v1`, with two referrers on the index, one on one of those, one on a variant, and a signature under a tag.
fn signed_release() -> (Registry, Image, Vec<String>) {
    let (registry, index) = (Registry::start(), Image::index_of(&["linux/amd64", LTSC2019]));
    registry.serve_referrers(1);
    registry.put("staging:v1", &index);
    let sbom = referrer(&index, SBOM, "index");
    let referrers = [
        referrer(&sbom, "application/vnd.cncf.notary.signature", "of the SBOM"),
        referrer(&index, "application/vnd.in-toto+json", "provenance"),
        referrer(&index.children[1], SBOM, "variant"),
        sbom,
    ];
    let signature = signatures(&["a"]);
    registry.put(&format!("staging:{}", tag_for(&index, ".sig")), &signature);
    let mut digests = vec![signature.digest];
    for referrer in referrers {
        registry.put_untagged("staging", &referrer);
        digests.push(referrer.digest);
    }
    digests.sort();
    (registry, index, digests)
}

fn attached(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let output = sandbox.imgcompat(&["inspect", name, "--format", "json"]).succeeds().json();
    let attachments = output["attachments"].as_array().unwrap();
    let mut digests: Vec<String> = attachments.iter().map(|one| one["digest"].as_str().unwrap().into()).collect();
    digests.sort();
    digests
}

#[test]
fn attachments_travel_between_the_api_the_fallback_tag_and_a_layout() {
    let (sandbox, plain) = (Sandbox::new(), Registry::start());
    let (registry, index, digests) = signed_release();
    let way = [registry.name("staging:v1"), plain.name("web:v1"), "oci:carried".into(), registry.name("prod:v1")];
    for step in way.windows(2) {
        push(&sandbox, &step[0], &step[1], &[]).succeeds().says(&["5 attachments"]).never_says("warning");
        assert_eq!(attached(&sandbox, &step[1]), digests, "{step:?}");
    }
    // Only a registry without the API needs lists under tags, and those repeat what clients filter by.
    assert_eq!(registry.tags("prod"), [tag_for(&index, ".sig"), "v1".into()]);
    let list = plain.manifest_json("web", &tag_for(&index.children[1], ""));
    assert_eq!(
        (&list["manifests"][0]["artifactType"], &list["manifests"][0]["annotations"]["title"]),
        (&json!(SBOM), &json!("variant"))
    );
    assert!(plain.state().seen.iter().rfind(|seen| seen.method == "PUT").unwrap().path.ends_with("/manifests/v1"));
    sandbox.imgcompat(&["inspect", &plain.name("web:v1")]).says(&[
        "an SBOM",
        "a cosign signature",
        "a Notation signature",
    ]);

    push(&sandbox, &way[0], &plain.name("bare:v1"), &["--no-attachments"]).succeeds();
    assert_eq!(plain.tags("bare"), ["v1"]);
}

#[test]
fn the_destination_keeps_its_own_signatures_and_referrers() {
    let (sandbox, plain) = (Sandbox::new(), Registry::start());
    let (registry, index, _) = signed_release();
    let own = referrer(&index, SBOM, "the destination's own");
    plain.put(&format!("web:{}", tag_for(&index, "")), &Image::index([own.clone()]));
    plain.put(&format!("web:{}", tag_for(&index, ".sig")), &signatures(&["b"]));

    let mut states = Vec::new();
    for _ in 0..2 {
        push(&sandbox, &registry.name("staging:v1"), &plain.name("web:v1"), &[]).succeeds().never_says("warning");
        states.push(plain.state().manifests["web"].clone());
    }
    assert_eq!(states[0], states[1]);
    assert!(attached(&sandbox, &plain.name("web:v1")).contains(&own.digest));
    assert_eq!(plain.manifest_json("web", &tag_for(&index, ""))["manifests"].as_array().unwrap().len(), 3);
    let merged = plain.manifest_json("web", &tag_for(&index, ".sig"));
    let signer = |layer: &Value| layer["annotations"]["dev.cosignproject.cosign/signature"].clone();
    assert_eq!(merged["layers"].as_array().unwrap().iter().map(signer).collect::<Vec<_>>(), ["b", "a"]);
    assert!(plain.state().blobs.contains_key(&("web".into(), merged["config"]["digest"].as_str().unwrap().into())));
}

#[test]
fn an_attachment_that_cannot_be_copied_fails_the_push_before_the_tag_moves() {
    let refusal = |status| complaint(status, "DENIED", "not here");
    for (is_at_source, method, part, act) in [
        (false, "PUT", ".sig", refusal(400)),
        (false, "PUT", "/manifests/sha256-", refusal(403)),
        (true, "GET", "/referrers/", refusal(500)),
        // The tag list shows that there is one.
        (true, "GET", ".sig", refusal(403)),
    ] {
        let (sandbox, plain) = (Sandbox::new(), Registry::start());
        let (registry, index, _) = signed_release();
        if is_at_source { &registry } else { &plain }.script(act.on(method, part));
        let promote = |flags: &[&str]| push(&sandbox, &registry.name("staging:v1"), &plain.name("web:v1"), flags);
        let run = promote(&["--format", "json"]).exits(2).says(&["not here", "--no-attachments"]);
        assert_eq!((&run.json()["pushed"]["outcome"], plain.digest_of("web", "v1")), (&json!("failed"), None));
        promote(&["--no-attachments"]).succeeds();
        assert_eq!(plain.digest_of("web", "v1"), Some(index.digest));
    }
}

#[test]
fn a_source_that_refuses_the_referrers_api_is_a_warning_in_every_report() {
    let (sandbox, (registry, ..)) = (Sandbox::new(), signed_release());
    registry.script(complaint(403, "DENIED", "no lists").on("GET", "/referrers/"));
    let flags = ["--quiet", "--format", "json", "--report", "markdown=report.md", "--report", "junit=report.xml"];
    let run =
        push(&sandbox, &registry.name("staging:v1"), "oci:out", &flags).succeeds().says(&["warning: ", "no lists"]);
    assert_eq!(run.json()["pushed"]["attachments"], 1);
    assert!(["report.md", "report.xml"].iter().all(|report| sandbox.read(report).contains("no lists")));
}

#[test]
fn a_signature_travels_to_and_from_a_registry_that_says_403_for_what_it_lacks() {
    let (sandbox, image, signature) = (Sandbox::new(), Image::index_of(&[LTSC2019]), signatures(&["a"]));
    let [source, odd, last] = [Registry::with(&image), Registry::start(), Registry::start()];
    let tag = tag_for(&image, ".sig");
    source.put(&format!("app:{tag}"), &signature);
    odd.always(Act::Normally.edited(|reply| reply.0 = if reply.0 == 404 { 403 } else { reply.0 }));
    for (from, to) in [(&source, &odd), (&odd, &last)] {
        push(&sandbox, &from.name("app:v1"), &to.name("app:v1"), &[]).succeeds().says(&["1 attachment"]);
        assert_eq!(to.digest_of("app", &tag).as_ref(), Some(&signature.digest));
    }

    // Signatures that are there and cannot be read are not overwritten.
    last.script(Act::status(403).on("GET", ".sig"));
    push(&sandbox, &source.name("app:v1"), &last.name("app:v1"), &[]).exits(2);
}

#[test]
fn the_search_for_attachments_ends_at_a_limit_on_their_size() {
    let image = Image::of(LTSC2022);
    let (sandbox, registry) = (Sandbox::new(), Registry::with(&image));
    let large: Vec<Image> =
        (0..10).map(|number| referrer(&image, SBOM, &number.to_string().repeat(4_000_000))).collect();
    large.iter().for_each(|attachment| registry.put_untagged("app", attachment));
    let list = json!({"manifests": Vec::from_iter(large.iter().map(|attachment| &attachment.entry))});
    registry.script(Act::json(list).on("GET", "/referrers/"));
    sandbox.imgcompat(&["inspect", &registry.name("app:v1")]).succeeds().says(&["over the limit of 32 MiB"]);
    assert_eq!(registry.count("GET", &large[9].digest), 0);
}

#[test]
fn a_mended_index_keeps_what_is_attached_to_its_variants() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let broken = Image::without_entry_versions(&[LTSC2019, LTSC2022]);
    for subject in [&broken, &broken.children[0]] {
        registry.put(&format!("staging:{}", tag_for(subject, ".sig")), &signatures(&[&subject.digest]));
    }
    sandbox.imgcompat(&["fix", &registry.put("staging:v1", &broken), "--to", &registry.name("web:v1")]).succeeds();
    assert_eq!(registry.tags("web"), [tag_for(&broken.children[0], ".sig"), "v1".into()]);
}
