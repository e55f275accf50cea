//! What the proxy needs to know about each call of plugin protocols 5.10 and 6.10.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rpc {
    Intercepted(Intercepted),
    Forwarded(Forwarding),
}

/// A call that the proxy answers from a cache, or that decides which process serves a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Intercepted {
    Schema,
    IdentitySchemas,
    ValidateProvider,
    Configure,
    Stop,
}

/// How a call is passed to the provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Forwarding {
    /// It can change something, so it needs the lease and counts as in flight.
    pub(super) changes: bool,
    /// It waits for the account's rate limit. Its request is one message that starts with a type.
    pub(super) rate_limited: bool,
    /// It may use an account, so only a configured connection can make it.
    pub(super) needs_configuration: bool,
}

impl Rpc {
    pub(super) fn named(method: &str) -> Self {
        let read = Forwarding { changes: false, rate_limited: false, needs_configuration: true };
        let change = Forwarding { changes: true, ..read };
        Self::Forwarded(match method {
            "GetSchema" | "GetProviderSchema" => return Self::Intercepted(Intercepted::Schema),
            "GetResourceIdentitySchemas" => return Self::Intercepted(Intercepted::IdentitySchemas),
            "PrepareProviderConfig" | "ValidateProviderConfig" => {
                return Self::Intercepted(Intercepted::ValidateProvider);
            }
            "Configure" | "ConfigureProvider" => return Self::Intercepted(Intercepted::Configure),
            "Stop" | "StopProvider" => return Self::Intercepted(Intercepted::Stop),

            "CallFunction"
            | "GetFunctions"
            | "GetMetadata"
            | "UpgradeResourceIdentity"
            | "UpgradeResourceState"
            | "ValidateActionConfig"
            | "ValidateDataResourceConfig"
            | "ValidateDataSourceConfig"
            | "ValidateEphemeralResourceConfig"
            | "ValidateListResourceConfig"
            | "ValidateResourceConfig"
            | "ValidateResourceTypeConfig"
            | "ValidateStateStoreConfig" => Forwarding { needs_configuration: false, ..read },

            "ReadResource" => Forwarding { rate_limited: true, ..read },
            "ConfigureStateStore"
            | "GenerateResourceConfig"
            | "GetStates"
            | "ImportResourceState"
            | "ListResource"
            | "MoveResourceState"
            | "PlanAction"
            | "PlanResourceChange"
            | "ReadDataSource"
            | "ReadStateBytes" => read,

            "ApplyResourceChange" | "InvokeAction" => Forwarding { rate_limited: true, ..change },
            // The calls that write to a state store, those of ephemeral resources (which can create
            // a credential or invoke a Lambda function), and whatever a later protocol adds.
            // Terraform makes calls with these prefixes before it configures a provider.
            _ => {
                let is_early =
                    ["Validate", "Get", "Upgrade"].iter().any(|it| method.starts_with(it));
                Forwarding { needs_configuration: !is_early, ..change }
            }
        })
    }
}
