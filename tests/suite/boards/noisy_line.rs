//! A line that drops, flips and repeats bytes.

use std::io;
use std::time::{Duration, Instant};

use pellet_compiler::Target;
use pellet_host::arrays::Cases;
use pellet_host::boards::{Client, Error, Line, Patience, Pipe, SmokeTest, simulator};

use super::digits_image;

struct Noisy {
    line: Pipe,
    random: fastrand::Rng,
    /// The chance that a byte is damaged, given how many have passed.
    chance: fn(usize) -> f64,
    passed: usize,
}

impl Noisy {
    fn connect(seed: u64, chance: fn(usize) -> f64, patience: Duration) -> Client {
        let (line, random) = (simulator(1 << 16, None).unwrap(), fastrand::Rng::with_seed(seed));
        Client::connect(Self { line, random, chance, passed: 0 }, Patience::of(patience)).unwrap()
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

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_inferences_give_no_wrong_result_and_no_hang() {
    // An inference takes eight frames and about 190 bytes, so one frame in a hundred is damaged.
    repeat(&mut Noisy::connect(0, |_| 0.0005, Duration::from_secs(60)), 100_000);
}
