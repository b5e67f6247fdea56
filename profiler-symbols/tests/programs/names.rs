mod store {
    pub struct Table;

    impl Table {
        #[inline(never)]
        pub fn load(&self) {
            println!("load");
        }
    }
}

fn main() {
    store::Table.load();
}
