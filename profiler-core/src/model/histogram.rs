//! Call durations in log-linear buckets: 16 to each power of two, so within 6.25%.

/// Buckets in a row. A row covers one power of two; row 0 covers 0 to 15 ns.
pub const ROW_LEN: usize = 16;
/// Rows, which reach past three days. Longer calls fall in the last bucket.
pub const ROWS: usize = 45;

const LONGEST_NS: u64 = ((ROW_LEN as u64) << (ROWS - 1)) - 1;

/// The bucket of a duration.
#[inline(always)]
pub fn bucket_of(duration_ns: u64) -> usize {
    if duration_ns.wrapping_sub(ROW_LEN as u64) > LONGEST_NS - ROW_LEN as u64 {
        std::hint::cold_path();
        return duration_ns.min((ROWS * ROW_LEN - 1) as u64) as usize;
    }
    // A float's exponent and first four bits are the row and the column. Counting leading zeros
    // instead takes microcode on some processors.
    let top_bits = |ns: u64| ((ns as i64 as f64).to_bits() >> 48) as usize;
    top_bits(duration_ns) - (top_bits(ROW_LEN as u64) - ROW_LEN)
}

/// The shortest and the longest duration in a bucket.
pub fn bounds_of(bucket: usize) -> (u64, u64) {
    let bucket = bucket.min(ROWS * ROW_LEN - 1);
    let shift = (bucket / ROW_LEN).saturating_sub(1);
    let low = ((bucket - shift * ROW_LEN) as u64) << shift;
    (low, low + (1 << shift) - 1)
}

/// The durations of a function's finished calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// Bucket and count, sorted by bucket, with no empty one.
    buckets: Vec<(u16, u64)>,
    /// The shortest and the longest call, exactly. `None` until one has finished.
    pub range_ns: Option<(u64, u64)>,
}

impl Histogram {
    pub fn new(
        buckets: impl IntoIterator<Item = (u16, u64)>,
        range_ns: Option<(u64, u64)>,
    ) -> Self {
        let mut buckets: Vec<_> = buckets.into_iter().filter(|&(_, count)| count > 0).collect();
        buckets.sort_by_key(|&(bucket, _)| bucket);
        buckets.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            if same {
                kept.1 = kept.1.saturating_add(later.1);
            }
            same
        });
        Self { buckets, range_ns }
    }

    pub fn buckets(&self) -> &[(u16, u64)] {
        &self.buckets
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().fold(0, |sum: u64, &(_, count)| sum.saturating_add(count))
    }

    pub fn merge(&mut self, other: &Self) {
        self.range_ns = match (self.range_ns, other.range_ns) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        for &(bucket, count) in &other.buckets {
            match self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
                Ok(index) => self.buckets[index].1 = self.buckets[index].1.saturating_add(count),
                Err(index) => self.buckets.insert(index, (bucket, count)),
            }
        }
    }

    /// The calls that have finished since `earlier`. The shortest and the longest of them are exact
    /// if they are so of all calls, and else the bounds of their buckets.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let before = |bucket| {
            let index = earlier.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket);
            index.map_or(0, |index| earlier.buckets[index].1)
        };
        let buckets =
            self.buckets.iter().map(|&(it, count)| (it, count.saturating_sub(before(it))));
        let mut later = Self::new(buckets, None);
        let bounds = |bucket: Option<&(u16, u64)>| bucket.map(|&(it, _)| bounds_of(it.into()));
        let ends = bounds(later.buckets.first()).zip(bounds(later.buckets.last()));
        later.range_ns = self.range_ns.zip(ends).map(|((least, most), ((low, _), (_, high)))| {
            (least.max(low), if high < LONGEST_NS { most.min(high) } else { most })
        });
        later
    }

    /// A duration that `fraction` of the calls did not exceed: never too low, and at most a
    /// bucket too high.
    pub fn quantile_ns(&self, fraction: f64) -> Option<u64> {
        let (_, longest) = self.range_ns?;
        let rank = ((self.count() as f64 * fraction).ceil() as u64).max(1);
        let mut seen: u64 = 0;
        let bucket = self.buckets.iter().find(|&&(_, count)| {
            seen = seen.saturating_add(count);
            seen >= rank
        });
        Some(match bucket.map(|&(bucket, _)| bounds_of(bucket.into()).1) {
            Some(high) if high < LONGEST_NS => high.min(longest),
            _ => longest,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_the_durations() {
        let mut next = 0;
        for bucket in 0..ROWS * ROW_LEN {
            let (low, high) = bounds_of(bucket);
            assert_eq!((low, bucket_of(low), bucket_of(high)), (next, bucket, bucket));
            next = high + 1;
        }
        assert_eq!(bucket_of(u64::MAX), ROWS * ROW_LEN - 1);
    }

    #[test]
    fn quantiles_are_at_most_a_bucket_high() {
        let buckets = (1..=1000).map(|micros| (bucket_of(micros * 1000) as u16, 1));
        let histogram = Histogram::new(buckets, Some((1000, 1_000_000)));
        assert!((500_000..=531_250).contains(&histogram.quantile_ns(0.5).unwrap()));
        assert_eq!(histogram.quantile_ns(1.0), Some(1_000_000));
        assert_eq!(Histogram::default().quantile_ns(0.5), None);
    }
}
