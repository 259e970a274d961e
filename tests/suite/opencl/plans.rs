//! What a plan fuses, shares out and cuts into slices.

use pellet_kernels_opencl::{Plan, Style};

use super::{blob, case};

/// The program of each launch.
fn launches(script: &str, name: &str, style: Style) -> Vec<String> {
    let plan = Plan::new(&blob(&case(script, name)).blob(), style).unwrap();
    plan.launches.iter().map(|launch| launch.program.to_string()).collect()
}

fn count(programs: &[String], prefix: &str) -> usize {
    programs.iter().filter(|name| name.starts_with(prefix)).count()
}

#[test]
fn activations_and_residual_sums_join_their_layers() {
    for style in [Style::SmallGpu, Style::LargeGpu] {
        let programs = launches("gpu_cases", "chain_residual", style);
        // What is left is each block's product with its gate.
        assert_eq!((count(&programs, "Unary"), count(&programs, "Binary")), (0, 3), "{programs:?}");
        assert_eq!(count(&programs, "TeamMean"), 3);
    }
}

/// Oclgrind, which would find the race, lacks an instruction that the LSTM's programs use.
#[test]
fn an_lstm_whose_steps_meet_inside_a_word_reads_a_copy_of_each_result() {
    let programs = launches("loops", "rolled_lstm_int8_7", Style::SmallGpu);
    let kinds = programs[..3 * 7].iter().map(|name| &name[..4]);
    assert_eq!(Vec::from_iter(kinds), ["Lstm", "Lstm", "Same"].repeat(7));
}

#[test]
fn a_layer_normalisation_is_one_launch_if_a_group_holds_its_vector() {
    for (style, held, too_wide) in [(Style::SmallGpu, 10, 192), (Style::LargeGpu, 192, 1100)] {
        let [narrow, wide] = [held, too_wide]
            .map(|it| launches("gpu_cases", &format!("chain_attention_{it}"), style));
        assert!(
            narrow[0].starts_with("Chain") && narrow[1].starts_with("TiledLayer"),
            "{narrow:?}"
        );
        assert_eq!(count(&narrow, "TeamSoftmax"), 1);
        assert_eq!(count(&wide, "TeamReduce"), 2, "{wide:?}");
    }
}

#[test]
fn serial_stages_are_sliced_for_a_gpu_only() {
    let slices = [
        ("sliced_running_sum", "Reduce", 2),
        ("sliced_top_k", "Rank(", 3),
        ("sliced_scatter", "Scatter", 3),
    ];
    for (name, program, wanted) in slices {
        let counts = [Style::SmallGpu, Style::Cpu, Style::FirstRelease]
            .map(|style| count(&launches("gpu_cases", name, style), program));
        assert_eq!(counts, [wanted, 1, 1], "{name}");
    }
}
