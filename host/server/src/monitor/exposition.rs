//! Gathers one scrape for the `prometheus` crate to encode. Most values are read from the store at
//! that moment, so they go straight into its data model rather than through a registry.

use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

/// Upper bounds in seconds, from a flush to the disk up to a grant's life.
const BOUNDS: [f64; 13] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 300.0];

type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Default)]
pub(super) struct Histogram {
    counts: [u64; BOUNDS.len() + 1],
    sum: f64,
}

impl Histogram {
    pub fn observe(&mut self, seconds: f64) {
        self.counts[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        self.sum += seconds;
    }
}

#[derive(Default)]
pub(super) struct Exposition(Vec<MetricFamily>);

impl Exposition {
    /// Starts a metric, to which the samples that follow belong. `name` leaves out `actiond_`.
    pub fn family(&mut self, name: &str, kind: MetricType, help: &str) -> &mut Self {
        let mut family = MetricFamily::default();
        family.set_name(format!("actiond_{name}"));
        family.set_field_type(kind);
        family.set_help(help.into());
        self.0.push(family);
        self
    }

    /// The encoder takes the counter or the gauge, by the family's kind.
    pub fn sample(&mut self, labels: Labels, value: f64) {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        let mut metric = Metric::from_gauge(gauge);
        metric.set_counter(counter);
        self.add(labels, metric);
    }

    pub fn histogram(&mut self, labels: Labels, histogram: &Histogram) {
        self.buckets(labels, &BOUNDS, &histogram.counts, histogram.sum);
    }

    /// `counts` has one more than `bounds`, for all that lies beyond them.
    pub fn buckets(&mut self, labels: Labels, bounds: &[f64], counts: &[u64], sum: f64) {
        let bucket = |(index, bound): (usize, &f64)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(*bound);
            bucket.set_cumulative_count(counts[..=index].iter().sum());
            bucket
        };
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(bounds.iter().enumerate().map(bucket).collect());
        histogram.set_sample_count(counts.iter().sum());
        histogram.set_sample_sum(sum);
        let mut metric = Metric::default();
        metric.set_histogram(histogram);
        self.add(labels, metric);
    }

    fn add(&mut self, labels: Labels, mut metric: Metric) {
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        metric.set_label(labels.iter().map(pair).collect());
        if let Some(family) = self.0.last_mut() {
            family.mut_metric().push(metric);
        }
    }

    pub fn into_text(mut self) -> prometheus::Result<String> {
        self.0.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&self.0)
    }
}
