//! `warm --list`.

use imgcompat_common::text::{excerpt, printable, size};
use imgcompat_scanner::Error;
use imgcompat_scanner::check::{Bake, BakeList, Checker};
use serde_json::json;

use super::variants::{Wanted, judge_all};
use crate::input::about;
use crate::output::{self, BOLD, Status, counted, table};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) async fn print(images: &[Wanted<'_>], checker: &Checker, format: Format) -> Result<Status, Error> {
    let mut worst = Status::Passed;
    let mut pulls = Vec::new();
    for (image, judged) in images.iter().zip(judge_all(images).await) {
        match judged {
            Ok(judged) if judged.usable.is_empty() => {
                output::print_warning(&format!("{} runs on none of the nodes where it can land", image.name));
                worst = worst.max(Status::Failed);
            }
            Ok(judged) => pulls.extend(judged.usable.into_iter().filter_map(|(pull, variant)| Some((pull, variant?)))),
            Err(error) => {
                output::print_error(&about(printable(image.name))(error));
                worst = worst.max(Status::Unchecked);
            }
        }
    }
    let lists = checker.bake_lists(&pulls).await;
    match format {
        Format::Text => output::print(&Vec::from_iter(lists.iter().map(text)).join("\n"))?,
        Format::Json => output::print(&output::json_text(&json!({"pools": lists})))?,
    }
    Ok(worst)
}

fn text(list: &BakeList) -> String {
    let name = match &list.pool {
        Some(pool) => format!("{} ({})", printable(pool), list.host),
        None => list.host.clone(),
    };
    let total = size(list.images.iter().fold(0, |sum, bake| bake.saved_bytes.saturating_add(sum)));
    let row = |bake: &Bake| vec![size(bake.saved_bytes), printable(&bake.image).to_string(), used_by(bake)];
    let rows = table(["SAVES", "IMAGE", "FOR"].map(String::from).into(), list.images.iter().map(row));
    format!("{BOLD}{name}{BOLD:#}: a new node would download {total} less\n{rows}")
}

fn used_by(bake: &Bake) -> String {
    let users = match Vec::from_iter(&bake.workloads)[..] {
        [only] => excerpt(only, 80),
        _ => counted(bake.workloads.len(), "workload"),
    };
    if bake.is_base { format!("the base of {users}") } else { users }
}
