//! Random requests for random frameworks, with the real .NET host as the judge. The frameworks hold no code, so the
//! host fails right after it has chosen them, and in another way if it cannot.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::start::rig::on_linux;
use crate::support::binary::Sandbox;
use crate::support::executables::{ANY_CPU, Elf, Pe, X86};

const FRAMEWORKS: [&str; 2] = ["Microsoft.NETCore.App", "Microsoft.AspNetCore.App"];
const POLICIES: [&str; 6] = ["Disable", "LatestPatch", "Minor", "LatestMinor", "Major", "LatestMajor"];
/// The host's exit codes for a framework that is missing, for two requests at odds, and for the missing hostpolicy.
const NO_FRAMEWORK: [Option<i32>; 2] = [Some(150), Some(156)];
const CHOSEN: Option<i32> = Some(131);

fn version(random: &mut Rng) -> String {
    let preview = ["", "", "", "", "", "-rc.1", "-rc.10"][random.usize(..7)];
    format!("{}.{}.{}{preview}", random.u8(8..10), random.u8(..4) / 3, random.u8(..3))
}

fn policy(random: &mut Rng) -> Option<&'static str> {
    POLICIES.get(random.usize(..18)).copied()
}

fn with_policy(mut object: Value, random: &mut Rng) -> Value {
    if let Some(policy) = policy(random) {
        object["rollForward"] = policy.into();
    }
    object
}

#[test]
#[ignore = "needs real programs"]
fn the_host_finds_its_frameworks_exactly_when_we_say_so() {
    let installed = Sandbox::new()
        .run("sh", &["-ec", r#"host=$(command -v dotnet); dirname "$(readlink -f "$host")""#])
        .succeeds()
        .stdout;
    let (seeds, mut failures) = (super::seeds("0..60"), 0);
    for seed in seeds.clone() {
        let (mut sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed));
        for name in FRAMEWORKS {
            for _ in 0..random.usize(1..7) {
                let own = version(&mut random);
                let stem = format!("root/dotnet/shared/{name}/{own}/{name}");
                sandbox.write(&format!("{stem}{}", if random.u8(..8) == 0 { ".txt" } else { ".deps.json" }), "{}");
                if name != FRAMEWORKS[0] {
                    let options = json!({"framework": {"name": FRAMEWORKS[0], "version": own}});
                    sandbox.write(
                        &format!("{stem}.runtimeconfig.json"),
                        json!({"runtimeOptions": with_policy(options, &mut random)}).to_string(),
                    );
                }
            }
        }
        let names = [&FRAMEWORKS[..1], &FRAMEWORKS[1..], &FRAMEWORKS][random.usize(..3)];
        let requests = Vec::from_iter(
            names.iter().map(|name| with_policy(json!({"name": name, "version": version(&mut random)}), &mut random)),
        );
        let options = with_policy(json!({"frameworks": requests}), &mut random);
        sandbox.write("root/App.runtimeconfig.json", json!({"runtimeOptions": options}).to_string());
        sandbox.write("root/App.dll", Pe::assembly(X86, ANY_CPU).bytes());
        let variable = policy(&mut random).filter(|_| random.bool());
        let flags = Vec::from_iter(
            policy(&mut random).filter(|_| random.bool()).into_iter().flat_map(|policy| ["--roll-forward", policy]),
        );

        sandbox.write("root/dotnet/dotnet", Elf::default().bytes());
        sandbox.run("chmod", &["+x", "root/dotnet/dotnet"]).succeeds();
        let variables = Vec::from_iter(variable.map(|policy| format!("DOTNET_ROLL_FORWARD={policy}")));
        let command = [&["/dotnet/dotnet"], &flags[..], &["App.dll"]].concat();
        let answer = on_linux(&[super::layer(&sandbox)], json!({"Cmd": command, "Env": variables})).0;

        let copy = format!("cp -r {0}/dotnet {0}/host root/dotnet", installed.trim());
        sandbox.run("sh", &["-ec", &copy]).succeeds();
        sandbox.set("LD_LIBRARY_PATH", &format!("{}/..", installed.trim()));
        sandbox.set("DOTNET_ROLL_FORWARD", variable.unwrap_or(""));
        let run = sandbox.run(&sandbox.path("root/dotnet/dotnet"), &[&flags[..], &["root/App.dll"]].concat());
        let story = format!("seed {seed}: {options} {variable:?} {flags:?}\n{answer}\n{:?} {}", run.code, run.output());
        if NO_FRAMEWORK.contains(&run.code) {
            failures += 1;
            assert!(answer.starts_with("error[framework-missing]"), "{story}");
        } else {
            assert!(run.code == CHOSEN && answer.is_empty(), "{story}");
        }
    }
    println!("{} cases, of which {failures} find no framework", seeds.count());
    assert!(failures > 0);
}
