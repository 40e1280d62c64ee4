//! Image facts and a host in, a report out. Pure: no file, socket or clock.

mod advice;
mod audience;
mod base;
mod baseline;
mod fit;
#[cfg(test)]
pub(crate) mod fixtures;
mod flavour;
mod image;
mod judgement;
mod kept;
mod lint;
mod misfit;
mod pick;
mod pod;
mod pod_images;
mod reasons;
mod releases;
mod start;
mod steering;
#[cfg(test)]
mod tests;
mod unpack;

pub(crate) use advice::repaired_platform;
pub(crate) use audience::{Audience, ImageName};
pub(crate) use base::check_base;
pub use baseline::compare_with_baseline;
pub(crate) use baseline::implied_hosts;
pub(crate) use fit::could_run;
pub use fit::could_suit;
pub(crate) use flavour::Flavour;
pub use image::{Image, Variant};
pub(crate) use image::{Member, Reading, VersionFrom};
pub use judgement::{Options, check};
pub(crate) use misfit::{base_advice, best_base};
pub(crate) use pick::{also_fetched, version_of};
pub(crate) use pod::{check_pod, check_volume, os_finding, shell_finding};
pub(crate) use pod_images::PodImages;
pub use releases::runnable_bases;
pub(crate) use start::{refusal, start_questions};
pub use steering::{SteerMode, Steering, has_no_choice, steer};
