//! Windows images that the real .NET SDK makes, on bases in a real registry.

use serde_json::json;

use super::rig::Upstream;
use crate::repository::dotnet::versions;
use crate::support::binary::Sandbox;
use crate::support::images::*;

/// With no host program for Windows, no package has to be fetched.
const PROJECT: &str = "<Project Sdk=\"Microsoft.NET.Sdk\"><PropertyGroup><OutputType>Exe</OutputType>\
    <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework><UseAppHost>false</UseAppHost>\
    <ContainerRuntimeIdentifier>win-x64</ContainerRuntimeIdentifier></PropertyGroup></Project>";

#[test]
#[ignore = "needs real programs"]
fn two_published_images_are_checked_assembled_and_pushed() {
    let mut sandbox = Sandbox::new();
    let upstream = Upstream::open(&sandbox);
    for name in [
        "DOTNET_CLI_TELEMETRY_OPTOUT",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE",
    ] {
        sandbox.set(name, "true");
    }
    sandbox.set("DOTNET_CONTAINER_INSECURE_REGISTRIES", &upstream.address);
    sandbox.write("app/app.csproj", PROJECT);
    sandbox.write("app/Program.cs", "return 0;");
    sandbox.write("app/nuget.config", "<configuration><packageSources><clear/></packageSources></configuration>");
    sandbox.set("NO_PROXY", "127.0.0.1");

    for (tag, version) in [("ltsc2019", LTSC2019), ("ltsc2022", LTSC2022)] {
        let layer = Layer::of(&[("Files/version", Item::File(version.as_bytes()))]);
        let base = Image::with_config(version, &[layer], json!({"config": {}, "history": [{"created_by": "base"}]}));
        let base = format!("-p:ContainerBaseImage={}", upstream.put(&sandbox, &format!("base:{tag}"), &base, &[]));
        let archive = format!("-p:ContainerArchiveOutputPath={}", sandbox.path(&format!("{tag}.tar.gz")));
        let publish = ["publish", "app", "--disable-build-servers", "-t:PublishContainer", &base, &archive];
        sandbox.run(&super::rig::in_tools("builders/lib/dotnet/dotnet"), &publish).succeeds();
    }

    // These bases have no .NET to start.
    let check = |host| sandbox.imgcompat(&["check", "ltsc2022.tar.gz", "--no-deep", "--strict", "--host", host]);
    check("ltsc2022").succeeds().says(&["its base"]);
    check("ltsc2019").exits(1).says(&["image-newer-than-host"]);
    let (web, alone) = (upstream.name("web:v1"), upstream.name("web:alone"));
    let sources = ["assemble", "ltsc2019.tar.gz", "ltsc2022.tar.gz"];
    sandbox.imgcompat(&[&sources[..], &["--to", &web, "--host=ltsc2019,ltsc2022", "--no-deep"]].concat()).succeeds();
    sandbox.imgcompat(&["fix", "ltsc2019.tar.gz", "--to", &alone]).succeeds();
    let index = |name: &str| sandbox.run("crane", &["manifest", name]).succeeds().json();
    assert_eq!(versions(&index(&web)), [LTSC2022, LTSC2019]);
    assert_eq!(versions(&index(&alone)), [LTSC2019]);
}
