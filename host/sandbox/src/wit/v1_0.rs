//! `actiond:handler@1.0.0`.

use wasmtime::Store;
use wasmtime::component::{HasSelf, Linker};

use self::actiond::handler::http;
use self::exports::actiond::handler::action;
use crate::egress::{Request, Response, SendError};
use crate::guest::Guest;
use crate::invocation::{Failure, Invocation};
use crate::limits::Halt;

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "handler",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    Handler::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

pub(super) async fn call(
    handler: &HandlerPre<Guest>,
    store: &mut Store<Guest>,
    given: Invocation,
) -> wasmtime::Result<Result<String, Failure>> {
    let upstreams = given.upstreams.into_iter().map(|it| action::Upstream { name: it.name, base_url: it.base_url });
    let invocation = action::Invocation {
        proposal_id: given.proposal_id,
        action: given.action,
        target: given.target,
        params: given.params,
        context: given.context,
        agent: given.agent,
        user: given.user,
        idempotency_key: given.idempotency_key,
        attempt: given.attempt,
        upstreams: upstreams.collect(),
    };
    let instance = handler.instantiate_async(&mut *store).await?;
    let returned = instance.actiond_handler_action().call_run(store, &invocation).await?;
    Ok(returned.map_err(|failure| match failure {
        action::Failure::Invalid(message) => Failure::Invalid(message),
        action::Failure::Rejected(message) => Failure::Rejected(message),
        action::Failure::Transient(message) => Failure::Transient(message),
        action::Failure::Unknown(message) => Failure::Unknown(message),
    }))
}

impl http::Host for Guest {
    async fn send(&mut self, request: http::Request) -> wasmtime::Result<Result<http::Response, http::SendError>> {
        let http::Request { method, url, headers, body } = request;
        match self.outbound.send(Request { method, url, headers, body: body.into() }).await? {
            Ok(Response { status, headers, body }) => Ok(Ok(http::Response { status, headers, body: body.into() })),
            Err(SendError::NotSent(why)) => Ok(Err(http::SendError::NotSent(why))),
            Err(SendError::NoAnswer(why)) => Ok(Err(http::SendError::NoAnswer(why))),
            Err(SendError::Stop) => Err(Halt::Stopped.into()),
        }
    }
}
