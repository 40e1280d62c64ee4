//! Writes the bundled images in `testdata/images` again: `cargo run --example make_testdata`

#[allow(dead_code, unreachable_pub, clippy::unwrap_used)]
#[path = "../tests/it/support/images.rs"]
mod images;

fn main() -> std::io::Result<()> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/images");
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    images::write_bundled(&folder);
    Ok(())
}
