//! An engine and all that a guest may import from it.
//!
//! Mapping and unmapping a guest's memory costs more than a small handler's whole run, so guests of
//! the usual shape use a pool of slots that are wiped between runs. Any other is mapped on demand.

use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::guest::{self, Guest};
use crate::limits::CORE_ITEMS;
use crate::wit;

/// Each takes 4 GiB of address space, and no memory until it is used.
const SLOTS: u32 = 1024;
const TABLES_PER_SLOT: u32 = 4;
const TABLE_ELEMENTS: usize = 100_000;
/// With [`KEPT_MEMORY`], bounds what idle slots hold.
const WARM_SLOTS: u32 = 64;
const KEPT_MEMORY: usize = 512 << 10;
const KEPT_TABLE: usize = 64 << 10;

pub(crate) struct Runtime {
    pub linker: Linker<Guest>,
    /// A full pool fails a run, so runs wait here instead.
    slots: Semaphore,
}

impl Runtime {
    /// Fails where address space is limited.
    pub fn pooled() -> wasmtime::Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(SLOTS).total_memories(SLOTS).total_stacks(SLOTS);
        pool.total_tables(SLOTS * TABLES_PER_SLOT).total_core_instances(SLOTS * CORE_ITEMS as u32);
        // These limits mean that no component can take more than its slot.
        pool.max_memories_per_component(1).max_tables_per_component(TABLES_PER_SLOT);
        pool.max_core_instances_per_component(CORE_ITEMS as u32).table_elements(TABLE_ELEMENTS);
        pool.max_unused_warm_slots(WARM_SLOTS).table_keep_resident(KEPT_TABLE);
        // Keeping pages pays only where the kernel can tell which of them were written.
        if PoolingAllocationConfig::is_pagemap_scan_available() {
            pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(KEPT_MEMORY);
        }
        Self::new(Config::new().allocation_strategy(pool), SLOTS as usize)
    }

    pub fn on_demand() -> wasmtime::Result<Self> {
        Self::new(&mut Config::new(), Semaphore::MAX_PERMITS)
    }

    fn new(config: &mut Config, slots: usize) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(&Engine::new(config.epoch_interruption(true))?);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        wit::add_to_linker(&mut linker)?;
        guest::bound_request_lines(&mut linker)?;
        Ok(Self { linker, slots: Semaphore::new(slots) })
    }

    pub fn engine(&self) -> &Engine {
        self.linker.engine()
    }

    /// Hold it until the instance has been dropped.
    pub async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }
}
