/// A kind of object that can be listed and watched.
#[derive(Debug, Clone, Copy)]
pub struct Resource {
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// Such as `Deployment`.
    pub kind: &'static str,
    /// Such as `deployments`.
    pub plural: &'static str,
}

impl Resource {
    /// Nodes.
    pub const NODES: Self = Self::new("v1", "Node", "nodes");
    /// Namespaces.
    pub const NAMESPACES: Self = Self::new("v1", "Namespace", "namespaces");
    /// RuntimeClasses.
    pub const RUNTIME_CLASSES: Self = Self::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
    /// ServiceAccounts.
    pub const SERVICE_ACCOUNTS: Self = Self::new("v1", "ServiceAccount", "serviceaccounts");
    /// Pods.
    pub const PODS: Self = Self::new("v1", "Pod", "pods");
    /// Jobs.
    pub const JOBS: Self = Self::new("batch/v1", "Job", "jobs");
    /// Events.
    pub const EVENTS: Self = Self::new("v1", "Event", "events");
    /// The built-in kinds that make pods.
    pub const CONTROLLERS: [Self; 7] = [
        Self::new("apps/v1", "Deployment", "deployments"),
        Self::new("apps/v1", "StatefulSet", "statefulsets"),
        Self::new("apps/v1", "DaemonSet", "daemonsets"),
        Self::new("apps/v1", "ReplicaSet", "replicasets"),
        Self::new("batch/v1", "CronJob", "cronjobs"),
        Self::JOBS,
        Self::new("v1", "ReplicationController", "replicationcontrollers"),
    ];
    /// The kinds of KEDA and Argo that make pods now and then. A cluster has them only if those are installed.
    pub const OPTIONAL_CONTROLLERS: [Self; 6] = [
        Self::new("keda.sh/v1alpha1", "ScaledJob", "scaledjobs"),
        Self::new("argoproj.io/v1alpha1", "Rollout", "rollouts"),
        Self::new("argoproj.io/v1alpha1", "Workflow", "workflows"),
        Self::new("argoproj.io/v1alpha1", "CronWorkflow", "cronworkflows"),
        Self::new("argoproj.io/v1alpha1", "WorkflowTemplate", "workflowtemplates"),
        Self::CLUSTER_WORKFLOW_TEMPLATES,
    ];
    pub(super) const CLUSTER_WORKFLOW_TEMPLATES: Self =
        Self::new("argoproj.io/v1alpha1", "ClusterWorkflowTemplate", "clusterworkflowtemplates");
    pub(super) const KARPENTER: [Self; 2] = [
        Self::new("karpenter.sh/v1", "NodePool", "nodepools"),
        Self::new("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses"),
    ];
    pub(super) const SECRETS: Self = Self::new("v1", "Secret", "secrets");

    const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }
}
