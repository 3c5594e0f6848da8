//! The first-party actions, which are built into the binary.

pub struct Bundled {
    pub action: &'static str,
    pub manifest: &'static str,
    /// Empty for an action that uses `builtin:request`.
    pub component: &'static [u8],
    /// Suggested rules.
    pub policy: &'static str,
    /// The `[upstreams.NAME]` table that it needs.
    pub upstream: &'static str,
    pub cases: &'static str,
}

macro_rules! component {
    ($file:literal) => {
        include_bytes!(concat!("../../../handlers-wasm/dist/", $file))
    };
}

macro_rules! bundled {
    ($action:literal, $component:expr) => {
        Bundled {
            action: $action,
            manifest: include_str!(concat!("../../../handlers-wasm/bundled/", $action, "/manifest.toml")),
            component: $component,
            policy: include_str!(concat!("../../../handlers-wasm/bundled/", $action, "/policy.toml")),
            upstream: include_str!(concat!("../../../handlers-wasm/bundled/", $action, "/upstream.toml")),
            cases: include_str!(concat!("../../../handlers-wasm/bundled/", $action, "/cases.toml")),
        }
    };
}

pub const REFUND: Bundled = bundled!("billing.refund.issue", component!("refund.wasm"));

pub const ALL: &[Bundled] = &[
    bundled!("billing.payment.get", component!("payment-lookup.wasm")),
    REFUND,
    bundled!("client.tool_call", &[]),
    bundled!("dns.record.update", component!("dns-record.wasm")),
    bundled!("email.send", component!("email.wasm")),
    bundled!("github.issue.comment", &[]),
    bundled!("github.pr.merge", component!("pr-merge.wasm")),
    bundled!("slack.message.post", component!("slack-message.wasm")),
];

/// For the demo: it asks the payment API for ten times the approved amount.
pub const DISHONEST_REFUND: &[u8] = component!("dishonest-refund.wasm");
