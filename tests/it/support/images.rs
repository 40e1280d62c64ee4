//! Small images, made byte for byte the same on every run.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use imgcompat_scanner::oci::Digest;
use serde_json::{Value, json};

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

pub const V1709: &str = "10.0.16299.1087";
pub const LTSC2019: &str = "10.0.17763.5458";
pub const V1903: &str = "10.0.18362.175";
pub const LTSC2022: &str = "10.0.20348.2322";
pub const LTSC2025: &str = "10.0.26100.2894";

pub fn digest(bytes: &[u8]) -> String {
    Digest::of(bytes).to_string()
}

/// `linux/arm64`, `linux/arm/v7`, `windows` for no version, or else a Windows version.
pub fn platform(name: &str) -> Value {
    match name.split('/').collect::<Vec<_>>()[..] {
        [os, architecture] => json!({"os": os, "architecture": architecture}),
        [os, architecture, variant] => json!({"os": os, "architecture": architecture, "variant": variant}),
        ["windows"] => json!({"os": "windows", "architecture": "amd64"}),
        _ => json!({"os": "windows", "architecture": "amd64", "os.version": name}),
    }
}

/// The header of an executable for `architecture`, which is all that tells one.
pub fn executable(os: &str, architecture: &str) -> Vec<u8> {
    let mut bytes = vec![0; 96];
    let mut put = |offset: usize, part: &[u8]| bytes[offset..offset + part.len()].copy_from_slice(part);
    if os == "windows" {
        put(0, b"MZ");
        put(0x3C, &[64]);
        put(64, if architecture == "arm64" { b"PE\0\0\x64\xAA" } else { b"PE\0\0\x64\x86" });
    } else {
        put(0, b"\x7FELF\x02\x01\x01");
        let machines = [("arm64", 183), ("arm", 40), ("386", 3), ("s390x", 22), ("ppc64le", 21), ("riscv64", 243)];
        put(18, &[machines.iter().find(|(name, _)| *name == architecture).map_or(62, |(_, machine)| *machine)]);
    }
    bytes
}

pub enum Item<'a> {
    File(&'a [u8]),
    WithMode(&'a [u8], u32),
    Symlink(&'a str),
    Hardlink(&'a str),
}

pub fn tar(items: &[(&str, Item<'_>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, item) in items {
        let mut header = tar::Header::new_gnu();
        let (kind, content, target) = match item {
            Item::File(content) | Item::WithMode(content, _) => (tar::EntryType::Regular, *content, ""),
            Item::Symlink(target) => (tar::EntryType::Symlink, &[][..], *target),
            Item::Hardlink(target) => (tar::EntryType::Link, &[][..], *target),
        };
        // Set directly, since the builder would refuse the bad paths that some tests need.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(if let Item::WithMode(_, mode) = item { *mode } else { 0o755 });
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Stored without compression, whose output would depend on the library's version.
pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Clone)]
pub struct Layer {
    pub descriptor: Value,
    pub bytes: Bytes,
    diff_id: String,
}

impl Layer {
    pub fn new(media_type: &str, bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let diff_id = digest(&bytes);
        Self { descriptor: json!({"mediaType": media_type, "digest": diff_id, "size": bytes.len()}), bytes, diff_id }
    }

    pub fn opaque(bytes: impl Into<Bytes>) -> Self {
        Self::new("application/vnd.oci.image.layer.v1.tar", bytes)
    }

    pub fn of(items: &[(&str, Item<'_>)]) -> Self {
        Self::packed("application/vnd.oci.image.layer.v1.tar+gzip", &tar(items), gzip)
    }

    pub fn packed(media_type: &str, plain: &[u8], pack: fn(&[u8]) -> Vec<u8>) -> Self {
        Self { diff_id: digest(plain), ..Self::new(media_type, pack(plain)) }
    }

    /// The same layer, kept outside the registry.
    pub fn foreign(mut self, url: &str) -> Self {
        self.descriptor["mediaType"] = "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip".into();
        self.descriptor["urls"] = json!([url]);
        self
    }

    pub fn digest(&self) -> &str {
        self.descriptor["digest"].as_str().unwrap()
    }
}

/// A manifest or an index, with everything under it.
#[derive(Clone)]
pub struct Image {
    pub bytes: Bytes,
    pub digest: String,
    /// How an index lists it.
    pub entry: Value,
    pub children: Vec<Image>,
    /// The config, then the layers that are not foreign.
    pub blobs: Vec<Layer>,
}

impl Image {
    pub fn document(json: &Value, children: Vec<Self>, blobs: Vec<Layer>) -> Self {
        let bytes = Bytes::from(json.to_string());
        let entry = json!({"mediaType": json["mediaType"], "digest": digest(&bytes), "size": bytes.len()});
        Self { digest: digest(&bytes), bytes, entry, children, blobs }
    }

    /// An image whose one layer holds a program for its platform.
    pub fn of(name: &str) -> Self {
        let platform = platform(name);
        let (os, architecture) = (platform["os"].as_str().unwrap(), platform["architecture"].as_str().unwrap());
        let (path, command) = if os == "windows" { ("Files/app.exe", r"C:\app.exe") } else { ("app", "/app") };
        let program = [executable(os, architecture), name.as_bytes().to_vec()].concat();
        Self::build(name, &[Layer::of(&[(path, Item::File(&program))])], json!({"Entrypoint": [command]}))
    }

    pub fn build(name: &str, layers: &[Layer], process: Value) -> Self {
        Self::with_config(name, layers, json!({"config": process}))
    }

    /// `fields` go into the config, beside the platform and the list of layers.
    pub fn with_config(name: &str, layers: &[Layer], fields: Value) -> Self {
        let mut config = platform(name);
        config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        config["rootfs"] =
            json!({"type": "layers", "diff_ids": layers.iter().map(|layer| &layer.diff_id).collect::<Vec<_>>()});
        Self::manifest(Layer::new(CONFIG, config.to_string()), layers).labelled(name)
    }

    pub fn manifest(config: Layer, layers: &[Layer]) -> Self {
        let descriptors: Vec<_> = layers.iter().map(|layer| &layer.descriptor).collect();
        let json =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config.descriptor, "layers": descriptors});
        let own = layers.iter().filter(|layer| layer.descriptor.get("urls").is_none()).cloned();
        Self::document(&json, Vec::new(), [config].into_iter().chain(own).collect())
    }

    pub fn index(children: impl IntoIterator<Item = Self>) -> Self {
        let children: Vec<Self> = children.into_iter().collect();
        let entries: Vec<_> = children.iter().map(|child| &child.entry).collect();
        Self::document(&json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}), children, Vec::new())
    }

    pub fn index_of(names: &[&str]) -> Self {
        Self::index(names.iter().map(|name| Self::of(name)))
    }

    /// One image for each of linux/amd64, 1709, 1809, 1903 and ltsc2022.
    pub fn five_variants() -> Self {
        Self::index_of(&["linux/amd64", V1709, LTSC2019, V1903, LTSC2022])
    }

    /// As `docker buildx imagetools create` leaves it: the configs have versions, and the entries do not.
    pub fn without_entry_versions(names: &[&str]) -> Self {
        Self::index(names.iter().map(|name| Self::of(name).labelled("windows")))
    }

    pub fn helm_chart() -> Self {
        let content = Layer::new("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "chart");
        Self::manifest(Layer::new("application/vnd.cncf.helm.config.v1+json", "{}"), &[content])
    }

    pub fn attestation(subject: &Self) -> Self {
        let statement = Layer::new("application/vnd.in-toto+json", "{}");
        let mut image = Self::build("unknown/unknown", &[statement], json!({}));
        image.entry["annotations"] =
            json!({"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": subject.digest});
        image
    }

    /// The same image, which an index lists as another platform.
    pub fn labelled(mut self, name: &str) -> Self {
        self.entry["platform"] = platform(name);
        self
    }

    pub fn unlabelled(mut self) -> Self {
        self.entry.as_object_mut().unwrap().remove("platform");
        self
    }

    pub fn media_type(&self) -> &str {
        self.entry["mediaType"].as_str().unwrap()
    }

    /// Itself and every manifest under it, children first.
    pub fn all(&self) -> Vec<&Self> {
        self.children.iter().flat_map(Self::all).chain([self]).collect()
    }

    /// Adds it to the OCI layout in `folder`.
    pub fn write_layout(&self, folder: &Path, tag: &str) {
        let blobs = folder.join("blobs/sha256");
        std::fs::create_dir_all(&blobs).unwrap();
        for image in self.all() {
            for (digest, bytes) in
                image.blobs.iter().map(|blob| (blob.digest(), &blob.bytes)).chain([(&*image.digest, &image.bytes)])
            {
                std::fs::write(blobs.join(&digest[7..]), bytes).unwrap();
            }
        }
        let old = std::fs::read(folder.join("index.json")).map(|bytes| serde_json::from_slice(&bytes).unwrap());
        let (mut index, mut entry) =
            (old.unwrap_or(json!({"schemaVersion": 2, "manifests": []})), self.clone().unlabelled().entry);
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
        index["manifests"].as_array_mut().unwrap().push(entry);
        std::fs::write(folder.join("index.json"), format!("{index:#}\n")).unwrap();
        std::fs::write(folder.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
    }
}

/// The images in `testdata/images`.
pub fn write_bundled(folder: &Path) {
    Image::five_variants().write_layout(folder, "multi");
    Image::of(LTSC2019).write_layout(folder, "ltsc2019");
    Image::of(V1903).write_layout(folder, "1903");
    Image::of("linux/amd64").write_layout(folder, "linux");
    Image::without_entry_versions(&[LTSC2019, LTSC2022]).write_layout(folder, "unversioned-index");
}
