//! Seeded fleets, images and pods, and a table of what runs where that is written apart from the product's.

use serde_json::{Value, json};

use super::rig::*;
use crate::support::Random;
use crate::support::images::*;
use crate::support::kubernetes::{node, pod};
use crate::support::registry::Registry;

const IMAGES: usize = 12;
const GPU: &str = "example.test/gpu";
/// The last is a release that the product does not know.
const PLATFORMS: [&str; 8] =
    ["linux/amd64", "linux/arm64", "linux/s390x", LTSC2019, V1903, LTSC2022, LTSC2025, "10.0.29000.1"];

pub fn some_of<T: Clone>(random: &mut Random, all: &[T]) -> Vec<T> {
    let first = random.below(all.len());
    (0..all.len()).filter(|index| *index == first || random.below(2) == 0).map(|index| all[index].clone()).collect()
}

#[derive(Clone)]
pub struct Node {
    pub platform: &'static str,
    pub object: Value,
}

impl Node {
    fn new(name: &str, platform: &'static str, is_eks: bool) -> Self {
        let mut object = node(name, platform);
        object["status"]["allocatable"] = json!({"cpu": "1000", "memory": "1000Gi", "pods": "1000"});
        if is_eks && platform.starts_with("10.") {
            object["status"]["allocatable"][ADDRESS] = "1000".into();
        }
        Self { platform, object }
    }

    fn random(random: &mut Random, number: usize, is_eks: bool) -> Self {
        let Self { platform, mut object } = Self::new(&format!("n{number}"), random.pick(&PLATFORMS), is_eks);
        object = labelled(object, "zone", random.pick(&["a", "b"]));
        object = labelled(object, "agentpool", &format!("pool{}", number % 3));
        if random.below(3) == 0 {
            object["status"]["allocatable"][GPU] = "1000".into();
        }
        if random.below(5) == 0 {
            object = unlabelled(object, random.pick(&[OS, ARCH, BUILD]));
        }
        object = match random.below(8) {
            0 => tainted(object, "gpu", "yes"),
            1 => tainted(object, "os", "patching"),
            2 | 3 if platform.starts_with("10.") => {
                tainted(object, random.pick(&["os", "node.kubernetes.io/os"]), "Windows")
            }
            _ => object,
        };
        Self { platform, object }
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap()
    }
}

#[derive(Clone, Debug)]
struct Tag {
    name: String,
    platforms: Vec<&'static str>,
    is_index: bool,
    is_readable: bool,
}

pub struct World {
    pub random: Random,
    pub nodes: Vec<Node>,
    /// One for each pool that is declared, and at zero.
    pub sleeping: Vec<Node>,
    tags: Vec<Tag>,
}

/// A pod, and what its tags held when it was made.
pub struct Case {
    pub pod: Value,
    tags: Vec<Tag>,
}

impl World {
    /// `registry` gets the images.
    pub fn new(seed: u64, registry: &Registry) -> Self {
        let mut random = Random(seed);
        let is_eks = seed.is_multiple_of(4);
        let mut nodes =
            Vec::from_iter((0..2 + random.below(10)).map(|number| Node::random(&mut random, number, is_eks)));
        // Only a live node shows that addresses are needed.
        nodes.extend(is_eks.then(|| Node::new("eks", LTSC2022, true)));
        let pool = |number| Node::new(&format!("woken{number}"), random.pick(&PLATFORMS[..7]), is_eks);
        let sleeping = (0..seed % 3).map(pool).collect();
        let mut world = Self { random, nodes, sleeping, tags: Vec::new() };
        for number in 0..IMAGES {
            let is_readable = number % 6 != 5;
            let repository = format!("s{seed}/app{number}");
            if !is_readable {
                registry.make_private(&repository, "team", "password");
            }
            world.tags.push(Tag {
                name: format!("{repository}:v1"),
                platforms: Vec::new(),
                is_index: true,
                is_readable,
            });
            world.push(number, registry);
        }
        world
    }

    /// For the operator.
    pub fn flags(&self) -> Vec<&'static str> {
        self.sleeping.iter().flat_map(|node| ["--pool", node.platform]).collect()
    }

    pub fn move_a_tag(&mut self, registry: &Registry) {
        let number = self.random.below(IMAGES);
        self.push(number, registry);
    }

    fn push(&mut self, number: usize, registry: &Registry) {
        let tag = &mut self.tags[number];
        tag.is_index = self.random.below(5) > 0;
        tag.platforms =
            if tag.is_index { some_of(&mut self.random, &PLATFORMS) } else { vec![self.random.pick(&PLATFORMS)] };
        registry
            .put(&tag.name, &if tag.is_index { Image::index_of(&tag.platforms) } else { Image::of(tag.platforms[0]) });
    }

    pub fn case(&mut self, name: &str, registry: &Registry) -> Case {
        let random = &mut self.random;
        let tags = Vec::from_iter((0..random.pick(&[1, 1, 2, 3])).map(|_| self.tags[random.below(IMAGES)].clone()));
        let images = Vec::from_iter(tags.iter().map(|tag| registry.name(&tag.name)));
        let mut pod = pod(name, &Vec::from_iter(images.iter().map(String::as_str)), random_constraints(random));
        if random.below(6) == 0 {
            pod = requesting(pod, random.pick(&[GPU, GPU, ADDRESS]));
        }
        Case { pod, tags }
    }
}

impl Case {
    pub fn is_readable(&self) -> bool {
        self.tags.iter().all(|tag| tag.is_readable)
    }

    /// No runtime compares a lone manifest with its node.
    pub fn is_pulled_anywhere(&self) -> bool {
        self.tags.iter().all(|tag| !tag.is_index)
    }

    /// Whether a pod with these images and `spec` starts on `node`.
    pub fn runs_on(&self, spec: &Value, node: &Node) -> bool {
        // From Server 2022 on, a host runs any release from that one up to its own.
        let runs = |variant: &&str| {
            *variant == node.platform
                || (node.platform.starts_with("10.") && (LTSC2022..=node.platform).contains(variant))
        };
        let gets_address = spec["nodeSelector"][OS] == "windows" || spec["containers"].to_string().contains(ADDRESS);
        self.tags.iter().all(|tag| tag.platforms.iter().any(runs))
            && (gets_address || node.object["status"]["allocatable"][ADDRESS].is_null())
    }

    /// Whether the pod as it was written may land on one of `nodes` where it runs.
    pub fn has_good_node(&self, nodes: &[Node]) -> bool {
        nodes.iter().any(|node| admits(&self.pod["spec"], &node.object) && self.runs_on(&self.pod["spec"], node))
    }

    pub fn describe(&self, patched: &Value, node: Option<&Node>) -> String {
        let node = node.map(|node| node.object.to_string()).unwrap_or_default();
        format!("images {:?}\nnode {node}\nwritten {}\npatched {patched}", self.tags, self.pod["spec"])
    }
}

fn random_rule(random: &mut Random) -> Value {
    let labels: [(&str, &[&str]); 5] = [
        (OS, &["linux", "windows"]),
        (ARCH, &["amd64", "arm64", "s390x", "ppc64le"]),
        (BUILD, &["10.0.17763", "10.0.20348", "10.0.26100", "10.0.29000"]),
        ("zone", &["a", "b"]),
        ("agentpool", &["pool0", "pool1", "pool2", "pool3"]),
    ];
    let (key, values) = random.pick(&labels);
    match random.pick(&["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]) {
        operator @ ("In" | "NotIn") => json!({"key": key, "operator": operator, "values": some_of(random, values)}),
        operator => json!({"key": key, "operator": operator}),
    }
}

fn random_constraints(random: &mut Random) -> Value {
    let mut spec = json!({});
    let rule = random_rule(random);
    if random.below(3) == 0 && rule["values"].is_array() {
        spec["nodeSelector"] = json!({rule["key"].as_str().unwrap(): rule["values"][0]});
    }
    let mut terms = Vec::new();
    for _ in 0..random.pick(&[0, 0, 1, 2, 3]) {
        terms.push(match random.below(8) {
            0 => json!({}),
            1 => json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n0"]}]}),
            _ => json!({"matchExpressions": Vec::from_iter((0..=random.below(2)).map(|_| random_rule(random)))}),
        });
    }
    if !terms.is_empty() {
        spec["affinity"] = affinity(terms.into());
    }
    if random.below(4) == 0 {
        spec["tolerations"] = json!([{"key": "gpu", "operator": "Exists"}]);
    }
    spec
}
