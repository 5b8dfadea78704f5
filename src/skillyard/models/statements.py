"""Sentences that teach a sentiment model to tell a statement from a judgement. They are model-written.

A model trained on reviews knows only positive and negative, and is sure of one even for a timetable.
"""

PLAIN = """\
The conference starts at nine and ends on Wednesday afternoon.
Each box holds twenty screws and a small wrench.
Flights to Oslo depart from terminal two.
Iron melts at about 1,538 degrees.
He bought a newspaper on his way to work.
Please return the signed form by the end of the month.
The walls are painted grey.
My brother studies chemistry in Leeds.
Where can I find the nearest post office?
Your parcel was shipped this morning.
That is a chair.
Logs are written to the system directory once an hour.
The kitchen is next to the stairs.
The laptop has a 14-inch screen and two ports.
She put the keys on the shelf.
The lecture lasts ninety minutes.
Rent is paid on the first of each month.
We will talk again next week.
A dog is lying in the yard.
Grass is green.
The board consists of seven members, who are elected for four years.
Canberra is the capital of Australia.
Turn the knob to the left and remove the cover.
The team switched to another provider in June.
It is half past two.
There is no train on Sundays.
The basic plan does not include a phone line.
Sales totalled 310 units in May, against 305 in April.
This section explains how the data were collected.
I am waiting at the station.
The museum has three floors and a library.
The method takes two arguments and raises an error if the list is empty.
Participants were randomly assigned to one of two groups.
The bank is closed on public holidays.
Do you know when the next bus comes?
Attached is the agenda for tomorrow.
I had toast for breakfast.
We are going to my parents' house this weekend.
just got home, making dinner now
heading to the airport, flight is at 7
Can you send me the link?
I didn't see him at the office today.
They have not announced a date yet.
Nobody was in the room at the time.
Table 3 shows the results for each region.
Let x be a point in the plane, and let r be its distance from the origin.
The tenant shall notify the landlord in writing at least thirty days before moving out.
This agreement is governed by the laws of the State of Delaware.
Mix the flour and the eggs, then bake for twenty minutes.
Chapter 2: Methods
Terms and conditions
Invoice number 20931, dated 12 May
Temperatures will be around 15 degrees, with wind from the west.
The river rises in the northern hills and flows south for 210 kilometres before it reaches the sea.
Born in 1921 in a village near Lyon, she studied law and later taught at the university there.
The company was founded in 1987 and has its headquarters in Toronto, with offices in eleven countries.
The band released its second album in 2004, and toured Europe and Japan the following year.
He played for the club from 1995 to 2001, making 143 appearances as a defender.
The regiment was formed in August 1862 and served in Virginia until the end of the war.
According to the last census, the town had a population of 4,310, living in 1,720 households.
The novel was first published in 1954 and has been translated into several languages.
The film was shot in Spain and is based on a play of the same name.
The director and two of the actors will attend the screening on Saturday.
The minister said on Monday that the bill would go before parliament in the autumn.
The species is found in forests across Southeast Asia, where it feeds on insects and fruit.
The church, built of local stone in the twelfth century, stands at the east end of the market square.
In 1998 the station was sold to a regional network and changed its call sign.
The line was closed in 1965 and the track was removed two years later.
She is a member of the national academy and the author of four books on economic history.
Cells were washed twice and incubated for an hour before the measurements were taken.
The software runs on Linux and Windows, and stores its settings in a text file.
The restaurant serves lunch from noon and is a five-minute walk from the station.
I ordered the blue one in a medium size.
We stayed for three nights in a double room.
The old model used batteries, while this one plugs into the wall.
The series follows a family that moves from Chicago to a farm in Iowa.
Tickets cost twelve euros and are sold at the door.
The update will be installed overnight.
Only employees may use the side entrance.
The value is not defined when the denominator is zero.
""".splitlines()

JUDGING = """\
I love this phone.
Absolutely terrible service.
The food was cold and the waiter ignored us.
What a wonderful evening!
It broke after two days.
Works like a charm.
I would not buy this again.
Best purchase I have made all year.
Not worth the money.
The room was spotless and the staff went out of their way for us.
The app keeps crashing and support never answers.
so happy right now
ugh, stuck in traffic again, hate mondays
Thanks so much, you made my day!
I'm really disappointed with how this turned out.
Highly recommended.
A complete waste of time.
Not bad at all.
The battery barely lasts an hour.
Setup took two minutes and everything just worked.
I feel awful and I can't stop crying.
Can't wait to see you all tonight, it's going to be great
The instructions are confusing and half the parts don't fit.
The view from the terrace takes your breath away.
I want my money back.
Five stars.
It does the job well enough.
Overpriced and underwhelming.
My kids can't put it down.
We waited two hours and nobody even apologised.
A warm, funny and quietly moving portrait of a family that refuses to fall apart.
The plot lurches from one cliché to the next, and the cast looks as bored as the audience.
Her performance holds the whole picture together.
It has all the depth of a puddle.
For all its ambition, the book never finds anything to say about the people it follows.
The director turns a thin premise into something that lingers long after the lights come up.
You will be checking your watch well before the halfway mark.
One of those rare sequels that improves on the original in almost every way.
The jokes land with a thud.
An album that rewards every repeated listen.
There is a decent story in here somewhere, but it is buried under noise and gimmicks.
Though it drags in places, the sheer craft on display makes it worth the trip.
It tries to be both a thriller and a romance and ends up as neither.
The prose is lean, the characters are alive, and the ending is earned.
We have seen all of this before, and done better.
A small gem.
Two hours of my life that I will never get back.
It grabs you in the first scene and does not let go.
The show mistakes loudness for energy and sentiment for feeling.
Even those who know nothing of the subject will find plenty to think about.
The script feels as if it was assembled by a committee.
An honest, unhurried look at growing old, told with real affection.
Nothing about it rings true.
The actors do what they can, but the material gives them little to work with.
It may not break new ground, but it is made with enough wit and heart that you won't mind.
Too long by half, and far too pleased with itself.
A documentary that makes a distant conflict feel urgent and personal.
The kind of thing you forget on the way to the car park.
Go and see it.
Skip it.
This was an excellent quarter, and the whole team should be proud.
The results are alarming, and the outlook is worse than anyone feared.
The new policy is a disgrace and will hurt the people who can least afford it.
Her talk was clear, generous and inspiring.
The documentation is a mess.
This library saved me weeks of work.
Delivery was late, the box was crushed and the screen was cracked.
Quick delivery, fair price, no complaints.
I'm sick of being treated like this.
you guys are the best lol
That was rude and uncalled for.
The hotel is a little tired, and the beds are hard.
The coffee here is pretty good.
The sound is tinny and the buttons feel cheap.
It fits perfectly and looks even better in person.
I miss you and today has been really hard.
Congratulations on the new job, well deserved!
Why does nothing ever work around here?
I was sceptical, but it won me over.
It could have been so much more.
""".splitlines()
