//! The cache, or a node's files, on a small disk of their own, which only the program under test has mounted.

use super::chart::Objects;
use crate::mirror::cache::MIB;
use crate::node_config::files::PROVIDERS;
use crate::support::binary::{BINARY, Mirror, Sandbox};
use crate::support::images::*;
use crate::support::programs::Daemon;
use crate::support::registry::{Act, Registry};
use crate::support::{Random, eventually};

/// It outlasts the mirrors that use it.
struct SmallDisk<'a> {
    sandbox: &'a Sandbox,
    holder: Daemon,
}

impl<'a> SmallDisk<'a> {
    fn mount(sandbox: &'a Sandbox, options: &str) -> Self {
        let script = format!("mkdir disk && mount -t tmpfs -o {options} none disk && echo mounted && exec sleep 1000");
        let mut holder = Daemon::start(sandbox.command("unshare", &["--mount", "sh", "-c", &script]));
        holder.wait_until(|holder| holder.log().contains("mounted"));
        Self { sandbox, holder }
    }

    fn mirror(&self, upstream: &Registry) -> Mirror {
        let (target, cache) = (self.holder.id().to_string(), self.sandbox.path("disk/cache"));
        let serve = [BINARY, "serve", "--upstream", &upstream.url(), "--cache-dir", &cache];
        self.sandbox
            .start_mirror(self.sandbox.command("nsenter", &[&["--mount", "--target", &target], &serve[..]].concat()))
    }

    /// As another program on that disk would.
    fn write(&self, name: &str, size: usize) -> std::io::Result<()> {
        std::fs::write(self.path(name), vec![0; size])
    }

    fn path(&self, name: &str) -> String {
        format!("/proc/{}/root{}/{name}", self.holder.id(), self.sandbox.path("disk"))
    }
}

/// Whether all of the image came.
fn pull(mirror: &Mirror, number: usize, image: &Image) -> bool {
    let blobs = image.blobs.iter().map(|blob| (format!("blobs/{}", blob.digest()), &blob.bytes));
    let mut parts = [(format!("manifests/v{number}"), &image.bytes)].into_iter().chain(blobs);
    parts.all(|(path, content)| mirror.get(&format!("app/{path}")).send().body == *content)
}

fn images(upstream: &Registry, count: usize, layer_size: usize) -> Vec<Image> {
    let image = |number: usize| {
        let layer = Layer::opaque(Random(number as u64).bytes(layer_size));
        let image = Image::build("linux/amd64", &[layer], serde_json::json!({}));
        upstream.put(&format!("app:v{number}"), &image);
        image
    };
    (0..count).map(image).collect()
}

#[test]
#[ignore = "needs real programs"]
fn a_disk_that_runs_out_of_room_or_inodes_keeps_the_newest_images_and_their_records() {
    for (options, layer_size) in [("size=8m", 100_000), ("size=8m,nr_inodes=100", 1000)] {
        let (sandbox, upstream) = (Sandbox::new(), Registry::start());
        let (disk, images) = (SmallDisk::mount(&sandbox, options), images(&upstream, 200, layer_size));
        let mirror = disk.mirror(&upstream);
        assert!(images.iter().enumerate().all(|(number, image)| pull(&mirror, number, image)));
        assert!(mirror.metric("evictions_total") > 0);
        disk.write("neighbour", MIB / 2).unwrap();

        drop(mirror);
        upstream.always(Act::with_header(503, "retry-after", "60"));
        let mirror = disk.mirror(&upstream);
        assert!((195..200).all(|number| pull(&mirror, number, &images[number])), "{options}");
    }
}

#[test]
#[ignore = "needs real programs"]
fn the_cache_gives_way_to_a_neighbour_that_grows() {
    let (sandbox, upstream) = (Sandbox::new(), Registry::start());
    let (disk, images) = (SmallDisk::mount(&sandbox, "size=8m"), images(&upstream, 40, 200_000));
    let mirror = disk.mirror(&upstream);
    assert!(images.iter().enumerate().all(|(number, image)| pull(&mirror, number, image)));
    for number in 0..6 {
        eventually("there is room for it", || disk.write(&format!("neighbour{number}"), 800_000).is_ok());
    }
    upstream.always(Act::with_header(503, "retry-after", "60"));
    assert!(pull(&mirror, 39, &images[39]));
}

#[test]
#[ignore = "needs real programs"]
fn the_charts_volume_is_limited_to_a_little_more_than_the_cache() {
    for (size, limit) in [("10GiB", "11520Mi"), ("1.5Gi", "1946Mi"), ("500 MB", "781Mi")] {
        let objects =
            Objects::of(&serde_json::json!({"cache": {"size": size, "persistence": {"enabled": false}}}), &[]);
        let volumes =
            objects.get("StatefulSet", "imgcompat")["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
        assert_eq!(volumes.iter().find(|volume| volume["name"] == "cache").unwrap()["emptyDir"]["sizeLimit"], limit);
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_mirror_is_taken_out_of_an_edited_file_on_a_full_disk_and_its_owner_stays() {
    use std::os::unix::fs::{MetadataExt, chown};

    let sandbox = Sandbox::new();
    let disk = SmallDisk::mount(&sandbox, "size=1m");
    let file = disk.path("docker.io/hosts.toml");
    std::fs::create_dir(disk.path("docker.io")).unwrap();
    std::fs::write(&file, PROVIDERS).unwrap();
    chown(&file, Some(1234), Some(5678)).unwrap();
    let (target, folder) = (disk.holder.id().to_string(), sandbox.path("disk"));
    let run = |flag: &str| {
        sandbox
            .run("nsenter", &["--mount", "--target", &target, BINARY, "node-config", "--out-dir", &folder, flag])
            .succeeds();
        let metadata = std::fs::metadata(&file).unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (1234, 5678));
        std::fs::read_to_string(&file).unwrap()
    };

    std::fs::write(&file, run("--mirror=192.0.2.1") + "# Checked\n").unwrap();
    disk.write("filler", 2 << 20).unwrap_err();
    assert_eq!(run("--remove"), format!("{PROVIDERS}# Checked\n"));
    assert_eq!(crate::support::binary::files_in(disk.path("")).len(), 2);
}
