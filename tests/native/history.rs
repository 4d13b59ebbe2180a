mod replay {
    #[inline(never)]
    pub fn record(history: &mut Vec<Vec<u8>>, step: u8) {
        history.push(vec![step | 1; 100_000]); // LEAK
    }
}

fn main() {
    let mut history = Vec::new();
    for step in 0u64.. {
        replay::record(&mut history, step as u8);
        std::hint::black_box(&history);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
