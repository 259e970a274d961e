//! `pellet devices`.

use anyhow::Result;
use pellet_loader::drivers::{Survey, survey};
use serde_json::{Map, Value, json};

use crate::flags::DeviceFlags;
use crate::report::print;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let surveys = survey(&args.device.options());
    if args.json {
        let kinds: Map<_, _> = surveys.iter().map(|it| (it.kind.into(), to_json(it))).collect();
        return print(Value::from(kinds));
    }
    surveys.iter().try_for_each(describe)
}

fn describe(Survey { kind, tried, devices, .. }: &Survey) -> Result<()> {
    if devices.is_empty() {
        print(format_args!("{kind}: none"))?;
    }
    for device in devices {
        print(format_args!("{kind}: {}", device.name))?;
        for (name, value) in &device.facts {
            print(format_args!("  {name:<24} {value}"))?;
        }
    }
    if !tried.attempts.is_empty() {
        print(format_args!("{kind} drivers tried:{tried}"))?;
    }
    Ok(())
}

fn to_json(survey: &Survey) -> Value {
    let devices = survey.devices.iter().map(|device| {
        let facts = device.facts.iter().map(|(name, value)| (name.to_string(), json!(value)));
        json!({"name": device.name, "facts": facts.collect::<Map<_, _>>()})
    });
    let tried = survey.tried.attempts.iter().map(|it| {
        json!({"origin": it.origin.name(), "path": it.path.to_string_lossy(), "refusal": it.refusal})
    });
    json!({"devices": devices.collect::<Value>(), "tried": tried.collect::<Value>()})
}
