//! Chooses which intervals to join, so that a history stays within its time and its size.

use std::ops::Range;

/// What is known of a file without reading it.
#[derive(Clone, Debug)]
pub struct Stored {
    pub unix_ns: Range<u64>,
    pub bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Join(Range<usize>),
    DropOldest,
}

/// The first file holds all that is older than the rest, and is the costliest to rewrite. So one
/// part in this many of the history may outstay its time.
const EXPIRED_SHARE: usize = 8;

/// `files` are in order. `None` once they may all stay.
pub fn next_step(files: &[Stored], kept_ns: u64, most_bytes: u64) -> Option<Step> {
    let now_ns = files.last()?.unix_ns.end;
    let age_ns = |file: &Stored| now_ns.saturating_sub(file.unix_ns.end);
    let expired = files.iter().take_while(|file| age_ns(file) >= kept_ns).count();
    if expired >= 2 + (files.len() - expired) / EXPIRED_SHARE {
        return Some(Step::Join(0..expired));
    }
    if files.iter().map(|file| file.bytes).sum::<u64>() <= most_bytes {
        return None;
    }
    // The pair that is shortest for its age, so that intervals grow longer into the past.
    let coarseness = |&first: &usize| {
        let (older, newer) = (&files[first], &files[first + 1]);
        let length_ns = newer.unix_ns.end.saturating_sub(older.unix_ns.start);
        (u128::from(length_ns) << 32) / u128::from(age_ns(newer).max(1))
    };
    match (0..files.len().saturating_sub(2)).min_by_key(coarseness) {
        Some(first) => Some(Step::Join(first..first + 2)),
        None => (files.len() > 1).then_some(Step::DropOldest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lengths that are left of 1,000 intervals of length 1, if every file takes one byte.
    fn lengths(kept_ns: u64, most_bytes: u64) -> Vec<u64> {
        let mut files = Vec::new();
        for start in 0..1000 {
            files.push(Stored { unix_ns: start..start + 1, bytes: 1 });
            while let Some(Step::Join(range)) = next_step(&files, kept_ns, most_bytes) {
                let unix_ns = files[range.start].unix_ns.start..files[range.end - 1].unix_ns.end;
                files.splice(range, [Stored { unix_ns, bytes: 1 }]);
            }
        }
        files.iter().map(|file| file.unix_ns.end - file.unix_ns.start).collect()
    }

    #[test]
    fn what_is_older_than_the_history_becomes_one_interval() {
        let lengths = lengths(100, u64::MAX);
        assert!((101..=114).contains(&lengths.len()), "{lengths:?}");
        assert!(lengths[1..].iter().all(|&length| length == 1));
        assert_eq!(lengths.iter().sum::<u64>(), 1000);
    }

    #[test]
    fn a_full_history_is_coarser_the_older_it_is() {
        let lengths = lengths(u64::MAX, 40);
        assert_eq!((lengths.len(), lengths.iter().sum::<u64>()), (40, 1000));
        assert!(lengths[36..] == [1; 4] && (50..300).contains(&lengths[0]), "{lengths:?}");
    }

    #[test]
    fn the_latest_interval_stays_whatever_its_size() {
        let files = [0..1, 1..2].map(|unix_ns| Stored { unix_ns, bytes: 9 });
        assert_eq!(next_step(&files, 100, 5), Some(Step::DropOldest));
        assert_eq!(next_step(&files[1..], 100, 5), None);
    }
}
