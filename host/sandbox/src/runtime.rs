//! An engine and all that a guest may import from it.
//!
//! Mapping and unmapping a guest's memory costs more than a small handler's whole run, so guests of
//! the usual shape use a pool of slots that are wiped between runs. Any other is mapped on demand.
//! Where address space is too scarce for a pool, a guest is given little more of it than it uses.

use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::guest::{self, Guest};
use crate::limits::CORE_ITEMS;
use crate::wit;

/// Each takes 4 GiB of address space, and no memory until it is used.
const SLOTS: u32 = 1024;
const TABLES_PER_SLOT: u32 = 4;
const TABLE_ELEMENTS: usize = 100_000;
/// Beyond this many idle slots, a run reuses another component's slot rather than a fresh one.
const WARM_SLOTS: u32 = 64;
/// Only pages that a run has written count. This covers a JavaScript or Python run, whose page faults would otherwise
/// take a quarter of its time.
const KEPT_MEMORY: usize = 4 << 20;
const KEPT_TABLE: usize = 64 << 10;

/// Where address space is scarce, a memory moves each time that it has grown by this much.
const ROOM_TO_GROW: u64 = 4 << 20;
const SMALL_GUARD: u64 = 64 << 10;
/// A guest's stack and tables.
const OTHER_MAPPINGS: u64 = 3 << 20;
const PAGE: u64 = 64 << 10;

pub(crate) struct Runtime {
    pub linker: Linker<Guest>,
    room: Room,
    /// A run that finds no room would fail, so runs wait here instead.
    free: Semaphore,
}

#[derive(Clone, Copy)]
enum Room {
    Slots(u32),
    Mebibytes(u32),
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
        Self::new(Config::new().allocation_strategy(pool), Room::Slots(SLOTS))
    }

    /// It runs the same compiled code as [`Self::pooled`].
    pub fn on_demand() -> wasmtime::Result<Self> {
        Self::new(&mut Config::new(), Room::Slots(u32::MAX >> 3))
    }

    /// Its code checks each access to memory, where the others' relies on 4 GiB of reserved addresses.
    pub fn compact() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config.memory_reservation(0).memory_reservation_for_growth(ROOM_TO_GROW).memory_guard_size(SMALL_GUARD);
        // The rest is for the host, and for guests that grow.
        let share = getrlimit(Resource::As).current.unwrap_or(u64::MAX) / 3;
        Self::new(&mut config, Room::Mebibytes((share >> 20).min(u64::from(u32::MAX >> 3)) as u32))
    }

    fn new(config: &mut Config, room: Room) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(&Engine::new(config.epoch_interruption(true))?);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        wit::add_to_linker(&mut linker)?;
        guest::bound_request_lines(&mut linker)?;
        let (Room::Slots(total) | Room::Mebibytes(total)) = room;
        Ok(Self { linker, room, free: Semaphore::new(total as usize) })
    }

    pub fn engine(&self) -> &Engine {
        self.linker.engine()
    }

    /// How much of this runtime's room a new instance takes.
    pub fn room_for(&self, component: &Component) -> u32 {
        let Room::Mebibytes(total) = self.room else { return 1 };
        let memories = component.resources_required().map_or(0, |needs| {
            let largest = needs.max_initial_memory_size.unwrap_or(0).saturating_mul(PAGE);
            largest.saturating_add(ROOM_TO_GROW + 2 * SMALL_GUARD).saturating_mul(needs.num_memories.into())
        });
        memories.saturating_add(OTHER_MAPPINGS).div_ceil(1 << 20).min(total.into()) as u32
    }

    /// Hold it until the instance has been dropped.
    pub async fn reserve(&self, room: u32) -> Option<SemaphorePermit<'_>> {
        self.free.acquire_many(room).await.ok()
    }
}
