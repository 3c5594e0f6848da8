//! Charts, as SVG that needs no script and no inline style.

use maud::{Markup, html};

use super::widgets::{Tone, number, percent};

pub(super) struct Bar {
    pub label: Markup,
    pub count: u64,
    pub tone: Tone,
    /// It is a part of the bar above.
    pub is_part: bool,
}

/// One bar a row, each as a share of `whole`.
pub(super) fn bars(bars: impl IntoIterator<Item = Bar>, whole: u64) -> Markup {
    html! {
        ul.bars {
            @for bar in bars {
                li.part[bar.is_part] {
                    span { (bar.label) }
                    (meter(bar.count, whole, bar.tone))
                    strong { (number(bar.count)) }
                    span.quiet.small { (percent(bar.count, whole)) }
                }
            }
        }
    }
}

pub(super) fn meter(count: u64, whole: u64, tone: Tone) -> Markup {
    // Anything above nothing stays visible.
    let width = if count == 0 { 0.0 } else { (share(count, whole) * 100.0).max(1.0) };
    html! { svg class={ "meter " (tone.class()) } aria-hidden="true" { rect width=(format!("{width:.1}%")) height="100%" rx="3" {} } }
}

/// A stack for each label, with one layer for each of `series`.
pub(super) fn columns<const N: usize>(title: &str, series: [(&str, Tone); N], stacks: &[(String, [u64; N])]) -> Markup {
    let tallest = stacks.iter().map(|(_, counts)| counts.iter().sum()).max().unwrap_or(0);
    let stack = |at: usize, label: &str, counts: &[u64; N]| {
        let told = series.iter().zip(counts).map(|((name, _), count)| format!("{} {name}", number(*count)));
        html! {
            g {
                title { (label) ": " (told.collect::<Vec<_>>().join(", ")) }
                @for (layer, (_, tone)) in series.iter().enumerate().filter(|(layer, _)| counts[*layer] > 0) {
                    rect class=(tone.class()) x=(at * 10 + 1) width="8"
                        y=(format!("{:.4}", 1.0 - share(counts[..=layer].iter().sum(), tallest)))
                        height=(format!("{:.4}", share(counts[layer], tallest))) {}
                }
            }
        }
    };
    html! {
        div.chart {
            div.split.small {
                span.quiet { (number(tallest)) }
                span.badges { @for (name, tone) in series { span class={ "legend " (tone.class()) } { (name) } } }
            }
            svg viewBox=(format!("0 0 {} 1", stacks.len() * 10)) preserveAspectRatio="none" role="img" aria-label=(title) {
                @for (at, (label, counts)) in stacks.iter().enumerate() { (stack(at, label, counts)) }
            }
            div.split.small.quiet { @for (label, _) in stacks.first().into_iter().chain(stacks.last()) { span { (label) } } }
        }
        details {
            summary { "As a table" }
            table {
                thead { tr { th { "Day" } @for (name, _) in series { th { (name) } } } }
                tbody { @for (label, counts) in stacks.iter().rev() { tr { th { (label) } @for count in counts { td { (number(*count)) } } } } }
            }
        }
    }
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
