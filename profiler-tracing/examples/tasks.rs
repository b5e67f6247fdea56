//! Async functions and spans on four workers: `sudo ktaud -- target/debug/examples/tasks`.

use std::os::unix::process::parent_id;
use std::time::Duration;

use tracing::Instrument;
use tracing_subscriber::prelude::*;

const NAP: Duration = Duration::from_millis(20);

/// Stands for work: so many system calls.
fn work(calls: u32) {
    (0..calls).for_each(|_| _ = parent_id());
}

struct Client;

#[ktau::profile]
impl Client {
    async fn wait(&self, naps: u32) {
        for _ in 0..naps {
            self.prepare();
            tokio::time::sleep(NAP).await;
        }
    }

    fn prepare(&self) {
        work(1);
    }
}

/// Shares its workers with the other tasks, none of which is charged for it.
#[ktau::profile]
async fn busy() {
    for _ in 0..100 {
        work(10);
        tokio::time::sleep(NAP / 10).await;
    }
}

#[ktau::profile]
async fn cancelled() {
    work(3);
    std::future::pending::<()>().await;
}

async fn request() {
    for _ in 0..5 {
        tracing::info_span!("decode").in_scope(|| work(2));
        tokio::time::sleep(NAP).await;
    }
}

fn main() -> std::io::Result<()> {
    tracing_subscriber::registry().with(ktau_tracing::Regions).init();

    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build()?;
    runtime.block_on(async {
        let tasks = [
            tokio::spawn(Client.wait(10)),
            tokio::spawn(busy()),
            tokio::spawn(async { _ = tokio::time::timeout(NAP, cancelled()).await }),
            tokio::spawn(request().instrument(tracing::info_span!("request"))),
        ];
        for task in tasks {
            task.await?;
        }
        Ok(())
    })
}
