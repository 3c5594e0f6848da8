//! One run, in a fresh instance.

use std::sync::Arc;

use tokio::sync::mpsc;
use wasmtime::component::ResourceTableError;

use crate::guest::Guest;
use crate::limits::{HANDLES, Halt, Limits, lacks_memory};
use crate::logs::Logs;
use crate::outbound_http::OutboundHttp;
use crate::{Egress, Failure, Handler, Invocation, Sandbox};

#[derive(Debug)]
pub struct Run {
    pub ending: Ending,
    /// Standard output and error together.
    pub logs: String,
}

#[derive(Debug)]
pub enum Ending {
    Returned(Result<String, Failure>),
    /// The [`Egress`] ended the run.
    Stopped,
    TimedOut,
    OutOfMemory(String),
    /// A request was over a limit, and was not sent.
    TooLarge(String),
    Trapped(String),
}

impl Sandbox {
    pub async fn run(&self, handler: &Handler, invocation: Invocation, limits: Limits, egress: Arc<dyn Egress>) -> Run {
        let logs = Logs::new(limits.logs);
        let (halt, mut halted) = mpsc::channel(1);
        let _room = handler.runtime.reserve(handler.room).await;
        let mut store =
            Guest::store(handler.runtime.engine(), OutboundHttp::new(egress, &limits, halt), &limits, &logs);
        let _ticking = self.clock.tick();
        let call = async {
            let returned = handler.linked.call(&mut store, invocation).await?;
            limits.check_value(returned.as_deref().unwrap_or_else(|failure| failure.message()).len())?;
            Ok(returned)
        };
        let ending = tokio::select! {
            biased;
            Some(halt) = halted.recv() => halt.into(),
            returned = call => returned.map_or_else(|error| explain(&error), Ending::Returned),
            // The timeout ends sleeps and slow answers, and also loops, which yield at each tick.
            () = tokio::time::sleep(limits.timeout) => Ending::TimedOut,
        };
        Run { ending, logs: logs.text() }
    }
}

impl From<Halt> for Ending {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Memory(why) => Self::OutOfMemory(why),
            Halt::NoHostMemory => Self::OutOfMemory(halt.to_string()),
            Halt::TooLarge(why) => Self::TooLarge(why),
            Halt::Stopped => Self::Stopped,
        }
    }
}

fn explain(error: &wasmtime::Error) -> Ending {
    match (error.downcast_ref::<Halt>(), error.downcast_ref::<ResourceTableError>()) {
        (Some(halt), _) => halt.clone().into(),
        (_, Some(ResourceTableError::Full)) => Ending::OutOfMemory(format!("the handler holds over {HANDLES} handles")),
        _ if lacks_memory(error) => Halt::NoHostMemory.into(),
        _ => Ending::Trapped(error.root_cause().to_string()),
    }
}
