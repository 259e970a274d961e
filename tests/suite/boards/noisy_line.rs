//! A line that drops, flips and repeats bytes.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pellet_compiler::{Options, Target};
use pellet_host::arrays::Cases;
use pellet_host::boards::{Client, Error, Image, Line, Patience, Pipe, SmokeTest, simulator};
use pellet_tests::cases;

use super::digits_image;

struct Noisy {
    line: Pipe,
    random: fastrand::Rng,
    /// The chance that a byte is damaged, given how many have passed.
    chance: fn(usize) -> f64,
    passed: usize,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    frames: usize,
    damaged: usize,
}

impl Noisy {
    fn new(seed: u64, chance: fn(usize) -> f64) -> Self {
        let (line, random) = (simulator(1 << 16, None).unwrap(), fastrand::Rng::with_seed(seed));
        Self { line, random, chance, passed: 0, tally: Arc::default() }
    }

    fn connect(seed: u64, chance: fn(usize) -> f64, patience: Duration) -> Client {
        Client::connect(Self::new(seed, chance), Patience::of(patience)).unwrap()
    }

    fn damage(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut arriving = Vec::new();
        for &byte in bytes {
            self.passed += 1;
            match self.random.u8(..3) {
                _ if self.random.f64() >= (self.chance)(self.passed) => arriving.push(byte),
                0 => {}
                1 => arriving.push(byte ^ 1 << self.random.u8(..8)),
                _ => arriving.extend([byte, byte]),
            }
        }
        let mut tally = self.tally.lock().unwrap();
        // A frame lies between two zeros.
        tally.frames += bytes.iter().filter(|byte| **byte == 0).count() / 2;
        tally.damaged += usize::from(arriving != bytes);
        arriving
    }
}

impl Line for Noisy {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        // A whole frame that arrives twice must still be acted on once.
        let copies = if self.random.f64() < 20.0 * (self.chance)(self.passed) { 2 } else { 1 };
        let arriving = self.damage(&bytes.repeat(copies));
        self.line.send(&arriving)
    }

    fn receive(&mut self, timeout: Duration) -> io::Result<Vec<u8>> {
        self.line.receive(timeout).map(|bytes| self.damage(&bytes))
    }
}

fn repeat(client: &mut Client, inferences: usize) {
    let image = digits_image(Target::Host, "1");
    let mut test = SmokeTest::new(image.clone(), Cases::sample(&image.blob()));
    test.repeat = inferences;
    let report = test.run(client, &mut |_, _| ()).unwrap();
    assert!(
        report.passed() && report.compared && report.runs.len() == inferences,
        "{:?}",
        report.first_wrong
    );
}

#[test]
fn transfers_and_inferences_complete_over_a_bad_line() {
    for seed in 0..3 {
        let mut client = Noisy::connect(seed, |_| 0.002, Duration::from_secs(60));
        repeat(&mut client, 50);
        let image = digits_image(Target::Host, "2");
        client.install(&image, &mut |_, _| ()).and_then(|_| client.confirm()).unwrap();
        client.greet().unwrap();
        assert!(client.info().runs(&image));
    }
}

#[test]
fn a_hopeless_line_fails_clearly_in_bounded_time() {
    let image = digits_image(Target::Host, "1");
    let chance = |passed| if passed < 1000 { 0.0 } else { 0.5 };
    let mut client = Noisy::connect(0, chance, Duration::from_secs(2));
    let start = Instant::now();
    let error = client.install(&image, &mut |_, _| ()).unwrap_err();
    assert!(matches!(error, Error::NoAnswer { damaged: 1.., .. }), "{error}");
    assert!(start.elapsed() < Duration::from_secs(20));
}

/// The model keeps a total, so a run that is lost, repeated or given a stale input shows.
#[test]
fn a_hundred_thousand_inferences_give_no_wrong_result_and_no_hang() {
    let model = cases::generated("running_sum", &["*"]).remove(0);
    let image = Image::new(cases::compile(&model, &Options::default()).unwrap()).unwrap();
    // These frames average 13 bytes.
    let line = Noisy::new(0, |_| 0.00085);
    let tally = Arc::clone(&line.tally);
    let mut client = Client::connect(line, Patience::of(Duration::from_secs(60))).unwrap();
    client.install(&image, &mut |_, _| ()).unwrap();
    let (mut random, mut total) = (fastrand::Rng::with_seed(1), 0.0);
    for inference in 0..100_000 {
        // Whole numbers below 2^24 add exactly.
        let term = f32::from(random.u8(1..100));
        total += term;
        client.set_input(0, &term.to_le_bytes()).and_then(|()| client.run()).unwrap();
        assert_eq!(client.output(0, 4).unwrap(), f32::to_le_bytes(total), "inference {inference}");
    }
    let Tally { frames, damaged } = *tally.lock().unwrap();
    assert!(damaged * 100 >= frames, "only {damaged} of {frames} frames were damaged");
    println!("{damaged} of {frames} frames were damaged");
}
