//! All that an instance can reach, and the limits on it.

use wasmtime::component::{Linker, Resource, ResourceTable};
use wasmtime::{Engine, Store, StoreContextMut, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::p2::bindings::http::types::{HostOutgoingRequest, Method, OutgoingRequest, Scheme};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::limits::{GuestMemory, HANDLES, HEADER_BYTES, Limits, RANDOM_BYTES, REQUEST_LINE_BYTES};
use crate::logs::Logs;
use crate::outbound_http::OutboundHttp;

pub(crate) struct Guest {
    pub outbound: OutboundHttp,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    table: ResourceTable,
    memory: GuestMemory,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.outbound, table: &mut self.table, ctx: &mut self.http }
    }
}

impl Guest {
    pub fn store(engine: &Engine, outbound: OutboundHttp, limits: &Limits, logs: &Logs) -> Store<Guest> {
        // No folder, variable or argument is given, so the guest has none.
        let wasi = (WasiCtx::builder().stdout(logs.clone()).stderr(logs.clone()))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(RANDOM_BYTES)
            .build();
        let mut http = WasiHttpCtx::new();
        let mut table = ResourceTable::new();
        http.set_field_size_limit(HEADER_BYTES);
        table.set_max_capacity(HANDLES);
        let memory = GuestMemory { left: limits.memory };
        let mut store = Store::new(engine, Guest { outbound, wasi, http, table, memory });
        store.limiter(|guest| &mut guest.memory);
        // A guest can repeat one region of its memory many times in a single call, so the copy is bounded too.
        store.set_hostcall_fuel(limits.memory);
        store.set_max_component_handles(16 * HANDLES);
        store.set_epoch_deadline(1);
        // Tokio's own yield goes to the back of the queue; a plain one would be polled again at once.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        store
    }
}

/// The version that wasmtime-wasi-http defines. The leaked-handles test fails if the two part.
const WASI_HTTP_TYPES: &str = "wasi:http/types@0.2.12";

/// wasmtime keeps a request's method, scheme, host and path at any length, so leaked requests could
/// hold gigabytes of the host's memory. This puts a length check in front of each setter.
pub(crate) fn bound_request_lines(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut types = linker.allow_shadowing(true).instance(WASI_HTTP_TYPES)?;
    macro_rules! bound {
        ($name:literal, $setter:ident, $kind:ty, $text:pat => $length:expr) => {
            types.func_wrap(
                concat!("[method]outgoing-request.", $name),
                |mut store: StoreContextMut<Guest>, (request, value): (Resource<OutgoingRequest>, $kind)| {
                    if matches!(&value, $text if $length > REQUEST_LINE_BYTES) {
                        return Ok((Err(()),));
                    }
                    Ok((store.data_mut().http().$setter(request, value)?,))
                },
            )?
        };
    }
    bound!("set-method", set_method, Method, Method::Other(text) => text.len());
    bound!("set-scheme", set_scheme, Option<Scheme>, Some(Scheme::Other(text)) => text.len());
    bound!("set-authority", set_authority, Option<String>, Some(text) => text.len());
    bound!("set-path-with-query", set_path_with_query, Option<String>, Some(text) => text.len());
    Ok(())
}
