//! Why the sandbox cannot start, or cannot take a component.

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the sandbox cannot start: {0}")]
    Start(Cause),
    #[error("this is a core module, not a component; build it for wasm32-wasip2")]
    CoreModule,
    #[error("this is not a WebAssembly component")]
    NotWebAssembly,
    #[error("the component does not compile: {0}")]
    Compile(Cause),
    #[error("a handler may import only WASI 0.2 and actiond:handler/http: {0}")]
    Imports(Cause),
    #[error("the component must export actiond:handler/action: {0}")]
    Exports(Cause),
}

/// The runtime's own error, kept opaque so that callers do not depend on wasmtime.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Cause(pub(crate) wasmtime::Error);
