// Prints a sensor's samples for `leanmargin record`. Edit NAMES, the rate and readSample.
//
// Print the sensor's integer counts if you can: model_push_raw then takes the same numbers.

const char NAMES[] = "a0,a1,a2";
const int CHANNELS = 3;
const unsigned long SAMPLE_MICROSECONDS = 20000;  // 50 Hz; 115200 baud carries 11,000 bytes a second

void readSample(long *sample) {
  for (int c = 0; c < CHANNELS; c++) sample[c] = analogRead(A0 + c);
}

unsigned long due;
int printed = 0;

void setup() {
  Serial.begin(115200);
  due = micros();
}

void loop() {
  if ((long)(micros() - due) < 0) return;
  // After a stall, leave a gap in time rather than hurry.
  due = (micros() - due > SAMPLE_MICROSECONDS ? micros() : due) + SAMPLE_MICROSECONDS;
  const unsigned long now = millis();
  long sample[CHANNELS];
  readSample(sample);

  if (printed == 0) {  // now and then, since the recording may start at any moment
    Serial.print("time_ms,");
    Serial.println(NAMES);
  }
  printed = (printed + 1) % 100;
  Serial.print(now);
  for (int c = 0; c < CHANNELS; c++) {
    Serial.print(',');
    Serial.print(sample[c]);
  }
  Serial.println();
}
