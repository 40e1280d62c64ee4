//! The binary against real programs. A program that is missing fails the test that needs it.

mod browser;
mod chart;
mod clients;
mod cluster;
mod compose;
mod deploy;
mod differential;
mod disk;
mod docker_26;
mod dotnet_sdk;
mod downloads;
mod ecr;
mod histories;
mod image;
mod kubelet;
mod logins;
mod monitoring;
mod pushes;
mod ranges;
mod replicas;
mod rig;
mod signatures;
mod sources;
mod start;
mod templates;
mod unpacking;
