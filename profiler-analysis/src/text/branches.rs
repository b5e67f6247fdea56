//! Walks a tree of any depth, and draws the lines that join its rows.

/// Deeper rows are indented no further, and say their depth instead.
const DEEPEST_INDENT: usize = 16;

struct Pending<T> {
    item: T,
    depth: usize,
    is_last: bool,
}

/// Yields each item with the text that goes before its name.
pub(super) struct Branches<T> {
    pending: Vec<Pending<T>>,
    /// For the latest item and each of its ancestors, what stands below it in later rows.
    rails: Vec<&'static str>,
}

impl<T> Branches<T> {
    pub fn new(roots: Vec<T>) -> Self {
        let mut branches = Self { pending: Vec::new(), rails: Vec::new() };
        branches.descend(roots);
        branches
    }

    /// Gives the latest item its children, which come next.
    pub fn descend(&mut self, children: Vec<T>) {
        let depth = self.rails.len();
        let pending = |(from_end, item)| Pending { item, depth, is_last: from_end == 0 };
        self.pending.extend(children.into_iter().rev().enumerate().map(pending));
    }
}

impl<T> Iterator for Branches<T> {
    type Item = (T, String);

    fn next(&mut self) -> Option<Self::Item> {
        let Pending { item, depth, is_last } = self.pending.pop()?;
        self.rails.truncate(depth);
        let mut text: String = self.rails.iter().skip(1).take(DEEPEST_INDENT).copied().collect();
        if depth > 0 {
            text += if is_last { "└ " } else { "├ " };
        }
        if depth > DEEPEST_INDENT + 1 {
            text += &format!("({depth}) ");
        }
        self.rails.push(if is_last { "  " } else { "│ " });
        Some((item, text))
    }
}
