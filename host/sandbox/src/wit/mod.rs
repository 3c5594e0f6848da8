//! The versions of `actiond:handler` that a component may be built for, each in a module of its own.

mod steps;
mod v1_0;

use wasmtime::Store;
use wasmtime::component::{Component, Linker};

use crate::error::{Cause, LoadError};
use crate::guest::Guest;
use crate::invocation::{Failure, Invocation};

/// Offers the imports of every version.
pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    steps::add_to_linker(linker)?;
    v1_0::add_to_linker(linker)
}

/// A component whose imports and exports fit one version.
#[derive(Clone)]
pub(crate) enum Linked {
    V1_0(v1_0::HandlerPre<Guest>),
}

impl Linked {
    pub fn new(linker: &Linker<Guest>, component: &Component) -> Result<Self, LoadError> {
        let instance = linker.instantiate_pre(component).map_err(|error| LoadError::Imports(Cause(error)))?;
        v1_0::HandlerPre::new(instance).map(Self::V1_0).map_err(|error| LoadError::Exports(Cause(error)))
    }

    pub async fn call(
        &self,
        store: &mut Store<Guest>,
        invocation: Invocation,
    ) -> wasmtime::Result<Result<String, Failure>> {
        match self {
            Self::V1_0(handler) => v1_0::call(handler, store, invocation).await,
        }
    }
}
