//! The chart on a real kubelet, scheduler and kube-proxy.

mod builds;
mod faults;
mod lifecycle;
mod operator;
mod release;
mod rig;
mod warm;
