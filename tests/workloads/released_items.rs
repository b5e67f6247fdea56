//! Names every public item that the release's `ktau` and `ktau-tracing` had, with its type and its
//! traits. That it compiles is most of the test. Add to it with each release; change nothing.

use std::alloc::{GlobalAlloc, System};
use std::fmt::{Debug, Display};
use std::future::{Future, Ready, ready};
use std::hash::Hash;
use std::io;
use std::ops::AddAssign;

use ktau::{Activity, Allocator, Amount, Call, Cost, Group, Kind, Profiled, Scope, Site, Snapshot};
use tracing_subscriber::{Layer, Registry};

macro_rules! implements {
    ($($type:ty: [$($bounds:tt)+];)+) => {
        $(const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            check::<$type>();
        };)+
    };
}

implements! {
    Activity: [Debug + Send + Sync];
    Allocator: [Debug + Default + GlobalAlloc + Sync];
    Amount: [AddAssign + Copy + Debug + Default + Eq + Send + Sync];
    Call<'static>: [Copy + Debug + Send + Sync];
    Cost: [Clone + Debug + Default + Display + Send + Sync];
    Group: [Copy + Debug + Hash + Ord + Send + Sync];
    Kind: [Copy + Debug + Default + Eq + Send + Sync];
    Profiled<Ready<u8>>: [Debug + Future<Output = u8> + Send + Sync];
    Scope: [Debug];
    Site: [Debug + Send + Sync];
    Snapshot: [Clone + Debug + Display + Send + Sync];
    ktau_tracing::Regions: [Copy + Debug + Default + Layer<Registry>];
}

const _: [fn(); 5] = [ktau::collect, ktau::flag_error, ktau::pause, ktau::reset, ktau::resume];
const _: [fn(&str); 2] = [ktau::label, ktau::name_thread];
const _: [fn() -> Snapshot; 2] = [ktau::snapshot, ktau::snapshot_all];
const _: fn() -> io::Result<()> = ktau::dump;
const _: fn() -> bool = ktau::is_enabled;
const _: fn(bool) = ktau::set_enabled;
const _: fn(&str, f64) = ktau::event;
const _: fn(&str, &str) = ktau::metadata;

const _: fn(&'static Site) -> Activity = Activity::new;
const _: [fn(&mut Activity); 2] = [Activity::resume, Activity::suspend];

const _: Amount = Amount { calls: 0u64, time_ns: 0u64, exclusive_ns: 0u64 };
const _: fn(Amount, Amount) -> Amount = Amount::saturating_sub;

const _: fn(&Cost) -> u64 = Cost::wall_ns;
const _: [fn(&Cost) -> Option<u64>; 3] = [Cost::faults, Cost::syscalls, Cost::user_ns];
const _: fn(&Cost, Group) -> Option<Amount> = Cost::group;
const _: fn(&Cost) -> Option<(u64, u64)> = Cost::allocations;

const _: ([Group; 10], [Group; 9], &str) = (Group::ALL, Group::PARTS, Group::Irq.name());
const _: fn(&str) -> Option<Group> = Group::from_name;

static SITE: Site = Site::new("site", "file", 1).kind(Kind::Marker).separate(true).labels(&["a"]);
const _: fn(&str, &str, u32) -> &'static Site = Site::get;
const _: [fn(&Site) -> Scope; 2] = [Site::enter, Site::enter_labelled];

#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator(System);

// A new variant would break these, and so the programs that match as they do.
const _: fn(Kind) = |(Kind::Function | Kind::Marker | Kind::Wrapper | Kind::General)| ();
const _: fn(Group) = |group| match group {
    Group::Syscall | Group::Irq | Group::Bh | Group::Sched | Group::Except | Group::Signal => (),
    Group::Socket | Group::Tcp | Group::Icmp | Group::Kernel => (),
};

#[ktau::profile(name = "work", kind = Kind::General, labels = &["b"], separate = true)]
fn work() {
    ktau::scope!("plain");
    ktau::scope!("with options", kind = Kind::Wrapper, labels = &["c"], separate = false);
    let _scope = SITE.enter();
    Cache.get();
}

struct Cache;

#[ktau::profile]
impl Cache {
    fn get(&self) {
        self.skipped();
    }

    #[ktau::profile(skip)]
    fn skipped(&self) {}

    async fn fetch(&self) {}
}

fn describe(call: Call) {
    let _: [&str; 2] = [call.name(), call.file()];
    let _: [u32; 2] = [call.line(), call.threads()];
    let _: [u64; 3] = [call.calls(), call.errors(), call.longest_gap_ns()];
    let _: [bool; 2] = [call.is_open(), call.is_throttled()];
    let _: [Cost; 2] = [call.own(), call.total()];
    let _: (Option<(u64, u64)>, usize) = (call.range_ns(), call.order());
    let _: (Kind, &[String], Option<Call>) = (call.kind(), call.labels(), call.children().next());
    println!("{} {}", call.calls(), call.name());
}

fn main() {
    ktau::collect();
    let ((), _): ((), Cost) = ktau::measure(work);
    let _: [Profiled<Ready<()>>; 2] = [SITE.wrap(ready(())), ktau::profiled!(ready(()), "future")];
    drop(Cache.fetch());

    let snapshot = ktau::snapshot();
    let _: (Call, Option<Call>) = (snapshot.root(), snapshot.find("work"));
    let _: (u64, &[String]) = (snapshot.missing_threads(), snapshot.warnings());
    for (_, call) in snapshot.walk().filter(|(depth, _): &(usize, Call)| *depth > 0) {
        describe(call);
    }
}
