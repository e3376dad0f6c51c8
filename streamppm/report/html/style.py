"""The page's CSS. Every rule starts at our own class, so that none reaches a notebook's cells."""

STYLE = """
.streamppm {box-sizing: border-box; max-width: 1040px; margin: 0 auto; padding: 8px 12px 20px;
  background: #fff; color: #1f2933; font: 16px/1.45 system-ui, sans-serif; text-align: left;
  overflow-wrap: anywhere}
.streamppm p {margin: 8px 0; text-align: left}
.streamppm h1 {margin: 0 0 8px; font-size: 26px; line-height: 1.2; color: inherit}
.streamppm h2 {margin: 24px 0 6px; font-size: 18px; color: inherit}
.streamppm code {padding: 0 3px; border-radius: 3px; background: #e9edf0; color: inherit;
  font: 0.9em ui-monospace, monospace}
.streamppm .ppm-quiet {font-size: 14px; color: #55606b}
.streamppm .ppm-box {margin: 10px 0; padding: 14px 16px; border-left: 5px solid #009e73;
  background: #f1f9f6}
.streamppm .ppm-none {border-color: #66707a; background: #f3f5f7}
.streamppm .ppm-warning {padding: 8px 16px; border-color: #e69f00; background: #fff7e6}
.streamppm dl {display: grid; grid-template-columns: max-content 1fr; gap: 4px 14px; margin: 0}
.streamppm dl dt {float: none; width: auto; margin: 0; padding: 0; font-weight: 600}
.streamppm dl dd {float: none; width: auto; margin: 0; padding: 0}
.streamppm .ppm-plots {display: grid; gap: 0 36px;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr))}
.streamppm figure {margin: 0}
.streamppm figcaption {margin-top: 4px}
.streamppm img {display: block; width: 100%; max-width: 520px; height: auto; margin: 0}
.streamppm table {width: 100%; margin: 0; border-collapse: collapse; table-layout: auto;
  font-size: 14px; color: inherit}
.streamppm table tbody tr {background: #fff}
.streamppm table tbody tr.ppm-outside {background: #fff7e6}
.streamppm table :is(th, td) {padding: 6px 10px 6px 0; border-bottom: 1px solid #dde2e6;
  color: #1f2933; text-align: left; vertical-align: top; overflow-wrap: normal}
@media (max-width: 480px) {
  .streamppm .ppm-box dl {grid-template-columns: 1fr; gap: 0}
  .streamppm .ppm-box dl dd {margin-bottom: 6px}
}
"""
